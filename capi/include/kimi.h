/* The C interface to libkimi: open a model and a session, then read a chat reply or a generation.
 *
 * Conventions
 *
 * - Errors. A function that can fail returns a kimi_error*: NULL on success, otherwise an error
 *   that the caller releases. A failure leaves nothing else to clean up: outputs are NULL or 0, and
 *   objects are unchanged (but see kimi_session_cancel). A null, out-of-range or malformed argument
 *   is an error. The library never aborts, prints or throws.
 *
 * - Handles. Each is released once, by its own function, which accepts NULL. A handle keeps alive
 *   whatever it was made from, so handles may be released in any order.
 *
 * - Structs. Start from zeros and set `struct_size` to sizeof the struct, for outputs too. Fields
 *   are only ever appended, so programs and libraries of different ages work together. A struct
 *   with no `struct_size` never changes. NULL options are the defaults, and so is a field that is
 *   zero, but for the sampler's temperature. A flag is true if it is not 0.
 *
 * - Constants. Their numbers never change meaning. Later versions may add more, to outputs too.
 *
 * - Pointers. Arguments are borrowed for the call only. An array may be NULL if its count is 0.
 *   Every pointer that the library returns has a stated lifetime.
 *
 * - Text. It is UTF-8. Text that comes with a size may hold NUL and need not end with one; all
 *   other text ends with NUL.
 *
 * - Threads. Any handle may move between threads. Sessions, samplers, generations, replies and
 *   parsers take one call at a time, and a second fails with KIMI_ERROR_BUSY; the others take any
 *   number. No handle may be released while a call is using it, nor be used or released in the
 *   child of a fork(). No call changes the thread's current CUDA device.
 */
#ifndef KIMI_H_
#define KIMI_H_

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#define KIMI_API __attribute__((visibility("default")))
#else
#define KIMI_API
#endif

typedef struct kimi_error kimi_error;           /* Why a call failed. */
typedef struct kimi_model kimi_model;           /* Weights, threads and the attention cache. */
typedef struct kimi_tokenizer kimi_tokenizer;   /* Converts between text and tokens. */
typedef struct kimi_session kimi_session;       /* One token sequence and its attention state. */
typedef struct kimi_sampler kimi_sampler;       /* Chooses tokens from logits. */
typedef struct kimi_generation kimi_generation; /* Continues a session, token by token. */
typedef struct kimi_buffer kimi_buffer;         /* Bytes that never change. */
typedef struct kimi_plan kimi_plan;             /* How a model would run on a machine. */
typedef struct kimi_media kimi_media;           /* A picture or a video. */

typedef struct kimi_reply kimi_reply;               /* The assistant's next message, as events. */
typedef struct kimi_chat_format kimi_chat_format;   /* How a family writes conversations. */
typedef struct kimi_reply_parser kimi_reply_parser; /* Reads tokens generated elsewhere. */
typedef struct kimi_json_options kimi_json_options; /* The options that a request names. */

typedef int32_t kimi_token; /* An index into a model's vocabulary. */

/* Text that need not end with NUL. */
typedef struct kimi_text {
  const char* data;
  uint64_t size;
} kimi_text;

/* ---- Version -------------------------------------------------------------------------------- */

/* This header's version: major * 10000 + minor * 100 + patch. */
#define KIMI_VERSION 100

/* The same of the library that is loaded. */
KIMI_API uint32_t kimi_version(void);

/* ---- Errors --------------------------------------------------------------------------------- */

/* The kinds of failure. */
enum {
  KIMI_OK = 0,
  KIMI_ERROR_INVALID_ARGUMENT = 1,    /* A value from the caller is out of range or malformed. */
  KIMI_ERROR_NOT_FOUND = 2,           /* A file, tensor or token is missing. */
  KIMI_ERROR_DATA_LOSS = 3,           /* A file is damaged, incomplete or contradicts itself. */
  KIMI_ERROR_UNSUPPORTED = 4,         /* A valid model, format or option that cannot be run. */
  KIMI_ERROR_IO = 5,                  /* The operating system refused to read or write. */
  KIMI_ERROR_OUT_OF_MEMORY = 6,       /* Memory or threads ran out. */
  KIMI_ERROR_CONTEXT_FULL = 7,        /* The session has no room for these tokens. */
  KIMI_ERROR_CANCELLED = 8,           /* The caller asked to stop. */
  KIMI_ERROR_FAILED_PRECONDITION = 9, /* The object is not in a state that allows the call. */
  KIMI_ERROR_BUSY = 10,               /* Another thread is using the object. */
  KIMI_ERROR_NON_FINITE = 11,         /* Logits hold NaN or infinity. */
  KIMI_ERROR_INTERNAL = 12,           /* A bug in the library. */
  KIMI_ERROR_DEVICE_FAILURE = 13      /* A GPU, its driver or a rank is missing or has failed. */
};

/* One of the codes above; KIMI_OK for NULL. */
KIMI_API int32_t kimi_error_code(const kimi_error* error);

/* Names the cause and says what to do; "" for NULL. Valid until the error is released. */
KIMI_API const char* kimi_error_message(const kimi_error* error);

/* Frees the error and its message. */
KIMI_API void kimi_error_release(kimi_error* error);

/* ---- Models --------------------------------------------------------------------------------- */

/* Where a model runs. */
enum {
  KIMI_DEVICE_AUTO = 0,     /* A GPU that holds all but the routed experts, or else the CPU. */
  KIMI_DEVICE_CPU = 1,      /* Vectorised and threaded. */
  KIMI_DEVICE_CUDA = 2,     /* NVIDIA GPUs of compute capability 8.0 or later. */
  KIMI_DEVICE_REFERENCE = 3 /* Plain scalar float32 on one thread, for checking. Always exact. */
};

/* Where the routed experts are, which make up nearly all of a model. The other weights, and the
 * cache, are on the device. Wherever they are, the most used also fill a GPU's spare memory. */
enum {
  KIMI_EXPERTS_AUTO = 0, /* The first of these that has room. */
  KIMI_EXPERTS_GPU = 1,  /* In the GPU's memory. Refused with a device that is none. */
  KIMI_EXPERTS_CPU = 2,  /* In the host's memory, and computed by the CPU. */
  KIMI_EXPERTS_DISK = 3  /* In their files, and read into a cache as they are chosen. */
};

/* How precisely. */
enum {
  KIMI_PRECISION_AUTO = 0, /* Fast, on a device that has it. */
  KIMI_PRECISION_FAST = 1, /* Activations are rounded to int8 or bf16 where that pays. */
  KIMI_PRECISION_EXACT = 2 /* Activations stay float32. */
};

/* How the attention cache stores its values. */
enum {
  KIMI_CACHE_AUTO = 0, /* bf16 in fast precision, float32 in exact. */
  KIMI_CACHE_F32 = 1,
  KIMI_CACHE_BF16 = 2,
  KIMI_CACHE_FP8 = 3 /* In 57% of the memory of BF16. Values err by about 3%. */
};

/* The CPU kernels to use. A set that the processor lacks is refused. Choosing any makes
 * KIMI_DEVICE_AUTO take the CPU. KIMI_DEVICE_CUDA refuses it, unless the experts are CPU or DISK.
 */
enum {
  KIMI_INSTRUCTION_SET_AUTO = 0,        /* The best that the processor has. */
  KIMI_INSTRUCTION_SET_GENERIC = 1,     /* Any processor. */
  KIMI_INSTRUCTION_SET_AVX2 = 2,        /* With FMA and F16C. */
  KIMI_INSTRUCTION_SET_AVX512 = 3,      /* With BW, DQ, VL and VNNI. */
  KIMI_INSTRUCTION_SET_AVX512_BF16 = 4, /* The same, with BF16 dot products and VBMI. */
  KIMI_INSTRUCTION_SET_NEON = 5         /* 64-bit Arm, with dot products (Armv8.2). */
};

/* The GPU kernels to use. Choosing any makes KIMI_DEVICE_AUTO take a GPU, and other devices refuse
 * it. */
enum {
  KIMI_GPU_KERNELS_AUTO = 0,     /* The best that the card has. */
  KIMI_GPU_KERNELS_PORTABLE = 1, /* Any card. */
  KIMI_GPU_KERNELS_HOPPER = 2    /* Refused unless the compute capability is 9.0. */
};

/* How the GPUs of a tensor-parallel model add up their parts. Choosing any needs GPUs, and a
 * `tensor_parallel` above 1. */
enum {
  KIMI_ALL_REDUCE_AUTO = 0, /* NCCL. */
  KIMI_ALL_REDUCE_NCCL = 1,
  KIMI_ALL_REDUCE_PEER = 2 /* Small sums go through each other's memory. Never run on real cards. */
};

/* What becomes of a model's vision tower. */
enum {
  KIMI_VISION_AUTO = 0, /* If there is one and it fits, it is read when it is first needed. */
  KIMI_VISION_ON = 1,   /* It is read with the rest. Opening fails if there is none, or no room. */
  KIMI_VISION_OFF = 2   /* It takes no memory, and pictures are refused. */
};

/* How a draft model chooses its tokens. */
enum {
  KIMI_DRAFT_SAMPLING_AUTO = 0,         /* Greedy. */
  KIMI_DRAFT_SAMPLING_GREEDY = 1,       /* Its likeliest. A seed's tokens stay the same. */
  KIMI_DRAFT_SAMPLING_PROBABILISTIC = 2 /* Drawn at the sampler's temperature. */
};

/* Which drafts are kept. Both rules keep the model's distribution exactly, and they differ only for
 * drafts that were drawn. */
enum {
  KIMI_DRAFT_VERIFY_AUTO = 0,     /* The block rule. */
  KIMI_DRAFT_VERIFY_STANDARD = 1, /* Each on its own, up to the first that fails. */
  KIMI_DRAFT_VERIFY_BLOCK = 2     /* All together, which keeps at least as many on average. */
};

/* Which of K3's hidden states a draft was trained on. In other models the two are the same. */
enum {
  KIMI_DRAFT_STREAM_AUTO = 0,    /* What its config says, or else what is known of its layout. */
  KIMI_DRAFT_STREAM_PREFIX = 1,  /* The sum of the current block of layers. */
  KIMI_DRAFT_STREAM_ATTN_RES = 2 /* The mix of all blocks that the next layer reads. */
};

/* How far the reading of weights has come. */
typedef struct kimi_load_progress {
  uint64_t struct_size; /* The library's. */
  uint64_t done_bytes;
  uint64_t total_bytes;
} kimi_load_progress;

/* Called often while weights are read, on the thread that opens or follows the model. Return 0 to
 * go on, or anything else to make the call fail with KIMI_ERROR_CANCELLED, on every rank. */
typedef int32_t (*kimi_progress_callback)(const kimi_load_progress* progress, void* user_data);

/* Later versions may add levels. A larger number is graver. */
enum {
  KIMI_LOG_INFO = 10,   /* What was done. */
  KIMI_LOG_WARNING = 20 /* What was assumed, reduced or slowed. */
};

/* Gets one sentence or a few, valid during the call. Failures are returned, and not logged. It runs
 * on the thread of whichever call has something to say, for one message at a time, until the model
 * and all handles that were made from it are released. It must not use any of them. Return 0 to go
 * on, or anything else to get no more. */
typedef int32_t (*kimi_log_callback)(int32_t level, const char* message, void* user_data);

/* How to load a model, and how large to make its cache. */
typedef struct kimi_model_options {
  uint64_t struct_size;

  int32_t device;          /* KIMI_DEVICE_* */
  int32_t precision;       /* KIMI_PRECISION_* */
  int32_t kv_cache;        /* KIMI_CACHE_* */
  int32_t instruction_set; /* KIMI_INSTRUCTION_SET_* */
  int32_t gpu_kernels;     /* KIMI_GPU_KERNELS_* */
  int32_t experts;         /* KIMI_EXPERTS_* */
  uint64_t threads;        /* At most, the caller's included. 0: one for each core. */

  /* The most of the host's memory that the model takes: weights, mapped or not, caches, checkpoints
   * and scratch, but not a GPU's driver. 0: no limit but what is available. */
  uint64_t memory_limit;
  uint64_t gpu_memory_limit; /* The same for each GPU's memory. */

  /* The only GPU to try, numbered as by the CUDA runtime; or if this process has several ranks, the
   * first of theirs. 0: each in turn. */
  uint64_t gpu;

  /* Unless a GPU holds all experts: how many of each layer's it does. 0: as many as there is room
   * for, up to half of them if `experts` is chosen. */
  uint64_t gpu_experts;

  int32_t has_gpu; /* Flags: those two count even if they are 0. */
  int32_t has_gpu_experts;

  /* Likewise: an expert that this many tokens of a step choose is sent through the GPU, and not
   * computed by the CPU. 0: as many as there are threads, and at least 8. */
  uint64_t stream_tokens;

  /* 8 rounds dense weights that are stored in 16 bits while loading: faster, and lossy. 0 or 16
   * leaves them as they are. */
  uint64_t dense_bits;

  uint64_t context;          /* Most tokens in a session. 0: the model's limit, as memory allows. */
  uint64_t sessions;         /* That must have room for a full context at once. 0: 1. */
  uint64_t cache_tokens;     /* Of the cache that all sessions share. 0: as memory allows. */
  uint64_t step_tokens;      /* Most tokens in one pass over the weights. 0: 512; more on a GPU. */
  uint64_t running_sessions; /* Most sessions in one step. 0: 64, or `step_tokens` if less. */

  /* A flag: a session does not start from what others have evaluated, so that users cannot learn
   * from the speed what others have sent. Forks share either way. */
  uint64_t no_prefix_reuse;

  /* The most memory for sessions' checkpoints, each of which holds the logits and any recurrent
   * state at one position. 0: a quarter of what the weights leave, for 2 to 64 of them. Less than
   * the size of one turns them off. */
  uint64_t checkpoint_bytes;
  uint64_t checkpoint_tokens; /* With recurrent state, one is taken this often. 0: 4096. */

  /* 0 keeps the model's setting. A model without YaRN gains it from `yarn_factor`. */
  double yarn_factor;
  uint64_t yarn_original_context;
  double yarn_beta_fast;
  double yarn_beta_slow;

  /* The model is split among `tensor_parallel` times `pipeline_parallel` ranks. Those are the
   * processes of the world, or else threads of this one, which share its `threads` and its
   * `memory_limit`. Each has a GPU of its own, unless all use the CPU. 0: what the world or the
   * other leaves. With neither, the GPUs here are used together if only so they hold the model. */
  uint64_t tensor_parallel;   /* Ranks that each have a part of every layer's heads and widths. */
  uint64_t pipeline_parallel; /* Stages into which the layers are cut. */
  int32_t expert_parallel;    /* A flag: routed experts stay whole even if they could be cut. */
  int32_t all_reduce;         /* KIMI_ALL_REDUCE_* */

  /* The world: the processes that hold the model together, and which of them this is. */
  uint64_t world_rank;
  uint64_t world_size; /* 0: 1. */

  /* NULL or "": the ranks are MPI's, as kimi_mpi_join() gives them. Otherwise each has a GPU, and
   * they meet through NCCL alone: this is what kimi_nccl_id_create() gave rank 0. */
  const char* nccl_id;

  /* The seconds that a rank waits for another, be it dead, hung or just slow. Then the call fails
   * with KIMI_ERROR_DEVICE_FAILURE, as do all that follow. 0: 300. */
  double rank_timeout;

  int32_t vision; /* KIMI_VISION_* */

  /* A picture, or a frame of a video, that would take more than about this many tokens is shrunk
   * until it does not. That saves time and memory, and loses detail. 0: the model's own limits. */
  uint32_t image_tokens;

  /* The vision tower as a GGUF file. NULL: the checkpoint's own, or the `mmproj` that lies beside
   * it. This and `image_tokens` are refused with KIMI_VISION_OFF, and for a model with no tower. */
  const char* mmproj;

  /* The folder of a DSpark or DFlash draft model, or "lookup" for continuations that are found in
   * the context. Generations and replies then have several guessed tokens verified in one pass over
   * the weights, which changes their speed and not their distribution. The five options below are
   * refused without this; with "lookup", so are probabilistic drafts and the last two. */
  const char* draft;

  /* How many drafts each pass verifies, up to 31. 0: as many as pay, and none while drafting does
   * not. With probabilistic drafts, a seed gives the same tokens again only if this is set. */
  uint64_t draft_tokens;

  int32_t draft_sampling; /* KIMI_DRAFT_SAMPLING_* */
  int32_t draft_verify;   /* KIMI_DRAFT_VERIFY_* */
  int32_t draft_kv_cache; /* KIMI_CACHE_*. AUTO goes by `precision`, not by `kv_cache`. */
  int32_t draft_stream;   /* KIMI_DRAFT_STREAM_* */

  const char* tokenizer; /* A path as for kimi_tokenizer_open(). NULL: the checkpoint's own. */

  kimi_progress_callback on_progress;
  void* progress_user_data; /* Passed to `on_progress`. */
  kimi_log_callback on_log;
  void* log_user_data; /* Passed to `on_log`. */
} kimi_model_options;

/* What was loaded, and what each automatic option resolved to. Its pointers are valid until the
 * model's handle is released. */
typedef struct kimi_model_info {
  uint64_t struct_size;
  const char* name;
  uint64_t vocab_size;
  uint64_t weight_bytes;
  const kimi_token* stop_tokens; /* Those with which the model ends a text or a turn. */
  uint64_t stop_token_count;
  const char* const* notes; /* Sentences for the user about what was assumed or reduced. */
  uint64_t note_count;

  int32_t device;
  int32_t precision;
  int32_t kv_cache;
  int32_t instruction_set; /* Stays AUTO if a GPU does all, */
  int32_t gpu_kernels;     /* and this without one. */
  int32_t experts;
  uint64_t threads;
  uint64_t numa_nodes;     /* Among which the weights and the threads are divided. */
  uint64_t gpu;            /* With KIMI_DEVICE_CUDA, its number. */
  const char* gpu_name;    /* Such as "NVIDIA H100 80GB HBM3"; "" on other devices. */
  const char* device_note; /* Sentences about why a GPU was passed over; "" if none was. */
  uint64_t gpu_experts;    /* Of each layer's, the most that a GPU holds. */
  uint64_t dense_bits;     /* 8 if any weights were rounded to that, or else 16. */
  uint64_t ram_bytes;      /* These three are as in kimi_plan_info. */
  uint64_t vram_bytes;
  uint64_t disk_bytes;

  uint64_t context;
  uint64_t cache_tokens;
  uint64_t page_tokens; /* The cache is handed out in pages of this many tokens, */
  uint64_t page_bytes;  /* which take this much in all layers together. */
  uint64_t state_bytes; /* Of one session's recurrent state; 0 for a model without KDA. */
  uint64_t step_tokens;
  uint64_t running_sessions;
  uint64_t checkpoints;       /* The most that are kept, */
  uint64_t checkpoint_bytes;  /* and the size of that many. */
  uint64_t checkpoint_tokens; /* 0 if none are taken at intervals. */

  /* Both are 1 unless the model is split. Then sizes in bytes are those of all ranks together,
   * while the GPU, the threads and the place of the experts are rank 0's. */
  uint64_t tensor_parallel;
  uint64_t pipeline_parallel;
  int32_t expert_parallel;    /* A flag. */
  int32_t all_reduce;         /* Stays AUTO unless GPUs have parts of a layer. */
  uint64_t rank_weight_bytes; /* The most that one rank holds. */

  uint32_t image_tokens;  /* The most that a picture takes. 0: the model, as opened, reads none. */
  kimi_token media_token; /* The placeholder for kimi_session_append_with_media(), or else -1. */

  const char* draft;      /* The draft model's name, "lookup", or "". */
  uint64_t draft_tokens;  /* The most that a pass verifies for one session. */
  int32_t draft_sampling; /* These two stay AUTO with no draft, */
  int32_t draft_verify;
  int32_t draft_kv_cache; /* and these with no draft model. */
  int32_t draft_stream;
} kimi_model_info;

/* A model's work since it was opened, and its load at one moment. */
typedef struct kimi_model_counters {
  uint64_t struct_size;
  uint64_t steps;            /* Passes over the weights. */
  uint64_t tokens_evaluated; /* As in kimi_session_counters, for all sessions. */
  uint64_t tokens_reused;
  uint64_t preemptions;  /* How often a session had to let go of its pages. */
  uint64_t pages_in_use; /* Held by sessions. One that they share counts once. */
  uint64_t pages_cached; /* Held by none, and kept for reuse until they are needed. */
  uint64_t pages_free;
  uint64_t checkpoints;
  uint64_t sessions_running;
  uint64_t sessions_waiting; /* The length of the queue. */

  /* Where a GPU has only some of the experts: how often a step has used one that the GPU keeps, one
   * that was sent to it for that step, and one on the CPU. */
  uint64_t experts_on_gpu;
  uint64_t experts_streamed;
  uint64_t experts_on_cpu;
  uint64_t experts_read;      /* How often one was read from disk, */
  uint64_t expert_bytes_read; /* and the bytes of those reads. */

  uint64_t media_encoded; /* Pictures and chunks of videos that went through the tower. */

  uint64_t draft_passes; /* These three are as in kimi_session_counters, for all sessions. */
  uint64_t tokens_drafted;
  uint64_t tokens_accepted;
} kimi_model_counters;

/* Opens a checkpoint as it was downloaded: a folder, or any one of its safetensors or GGUF files.
 * They must not change while the model lives: they are mapped into memory, and the system raises
 * SIGBUS if one shrinks during a call. With the experts on disk, only a vision tower and a draft
 * are mapped. The model is placed as kimi_plan_create() says. With KIMI_DEVICE_CUDA, the error says
 * why no GPU will do; KIMI_DEVICE_AUTO says the same in the info's `device_note`. */
KIMI_API kimi_error* kimi_model_open(const char* path, const kimi_model_options* options,
                                     kimi_model** out);

/* Describes the model. */
KIMI_API kimi_error* kimi_model_get_info(const kimi_model* model, kimi_model_info* out);

/* Gives a new handle, or says why the checkpoint has no usable tokenizer. Ids work without one. */
KIMI_API kimi_error* kimi_model_get_tokenizer(const kimi_model* model, kimi_tokenizer** out);

/* Lets one thread drive many sessions: runs one step over the tokens that kimi_session_enqueue() or
 * a generation has left pending in them. It may take more steps for all to become ready. Those with
 * nothing pending are passed over.
 *
 * A session that fails, or is cancelled, keeps its pending tokens and does not disturb the rest.
 * `out_errors`, unless NULL, receives for each session NULL or an error to release; without it, the
 * first failure is returned. */
KIMI_API kimi_error* kimi_model_step(const kimi_model* model, kimi_session* const* sessions,
                                     uint64_t count, kimi_error** out_errors);

/* Reads the model's counters, all at one moment. */
KIMI_API kimi_error* kimi_model_get_counters(const kimi_model* model, kimi_model_counters* out);

/* Forgets every checkpoint and encoded picture, and the cached prefixes that no session holds. */
KIMI_API kimi_error* kimi_model_clear_cache(const kimi_model* model);

/* Fails with KIMI_ERROR_DEVICE_FAILURE once the model can evaluate no more. It does not wait. A
 * lost rank is noticed while the model is idle too, but a failed GPU only by a step. */
KIMI_API kimi_error* kimi_model_check_health(const kimi_model* model);

/* The model is closed once its sessions, and all that was made from them, are released too. */
KIMI_API void kimi_model_release(kimi_model* model);

/* ---- Models that are split among processes -------------------------------------------------- */

/* For each rank of a world but the first, with the same checkpoint and settings as that one gives
 * to kimi_model_open(). Loads this rank's share, and computes it until the model is closed or the
 * ranks lose each other. Only the loading can be cancelled. A failure to open is returned on all
 * ranks. The callbacks are not used after the call. */
KIMI_API kimi_error* kimi_model_follow(const char* path, const kimi_model_options* options);

/* Gives `world_rank` and `world_size`. Loads MPI, and starts it unless the application has, which
 * must then be with MPI_THREAD_MULTIPLE. Unlike libkimi, an MPI library may change the environment,
 * and print or end the process if it cannot start. */
KIMI_API kimi_error* kimi_mpi_join(uint64_t* out_rank, uint64_t* out_size);

/* Ends MPI for good if kimi_mpi_join() started it, as launchers expect. Call it on the same thread,
 * once all models that use MPI are closed and no kimi_model_follow() runs. It waits for the other
 * ranks; so it does nothing if one has been lost, or a model still has them. */
KIMI_API void kimi_mpi_leave(void);

/* Gives text for the `nccl_id` of one model, which the application's own launcher carries from rank
 * 0 to the others. It ends with a NUL that the size does not count, and goes to kimi_free(). */
KIMI_API kimi_error* kimi_nccl_id_create(char** out, uint64_t* out_size);

/* ---- Plans ---------------------------------------------------------------------------------- */

/* The machine to plan for. What is 0 is this machine's, as far as it is free now. */
typedef struct kimi_hardware {
  uint64_t struct_size;
  uint64_t ram_bytes;
  const uint64_t* vram_bytes; /* Of each GPU. */
  uint64_t gpu_count;
  uint64_t has_gpu_count; /* A flag: a `gpu_count` of 0 means that there is none. */

  /* In bytes a second, and only for the estimate. 0: what is usual for such a machine. */
  double ram_bandwidth;
  double vram_bandwidth;
  double disk_bandwidth;

  uint64_t machines; /* How many such machines share the ranks equally. 0: 1. */
} kimi_hardware;

/* What one thing, such as "routed experts" or "attention cache", takes in each tier. */
typedef struct kimi_plan_item {
  const char* name;
  uint64_t ram_bytes;
  uint64_t vram_bytes;
  uint64_t disk_bytes;
} kimi_plan_item;

/* Where a model would go. Its pointers are valid until the plan is released. */
typedef struct kimi_plan_info {
  uint64_t struct_size;
  uint64_t fits;      /* A flag. If it is 0, the rest is the least that the model would need, */
  const char* advice; /* and these sentences say what is short, and what would fit. */
  const char* const* notes; /* Sentences about what was assumed, reduced or passed over. */
  uint64_t note_count;

  int32_t device;
  int32_t experts;      /* If ranks differ, the slowest place of any. */
  uint64_t gpu;         /* With KIMI_DEVICE_CUDA, its number. */
  uint64_t gpu_experts; /* Of each layer's, the most that the GPU holds. */

  uint64_t tensor_parallel; /* Both are 1 unless the model is split. */
  uint64_t pipeline_parallel;
  uint64_t expert_parallel; /* A flag. */
  uint64_t collectives;     /* The exchanges among ranks that a decoded token waits for. */

  uint64_t context;
  uint64_t longest_context; /* That fits with this placement, for each of the sessions. */
  uint64_t sessions;
  uint64_t cache_tokens;
  uint64_t step_tokens;
  uint64_t image_tokens; /* As in kimi_model_info: 0 if the model would read no pictures. */

  const kimi_plan_item* items;
  uint64_t item_count;
  uint64_t ram_bytes;  /* The sums of the items: the peak when every context is full, */
  uint64_t vram_bytes; /* and what is read from the files as it is needed. */
  uint64_t disk_bytes;
  uint64_t rank_ram_bytes; /* Those are of all ranks together. These are the most that one takes. */
  uint64_t rank_vram_bytes;
  uint64_t reuse_bytes; /* More RAM, taken only as prefixes and further sessions fill it. */

  /* An estimate: what the bandwidths below allow one session with a short context. */
  double estimated_tokens_per_second;
  double ram_bandwidth;
  double vram_bandwidth;
  double disk_bandwidth;
} kimi_plan_info;

/* Says what kimi_model_open() would do with the same arguments. Reads no weights, and calls no
 * callback. A model that does not fit is no error; bad options and damaged headers are. */
KIMI_API kimi_error* kimi_plan_create(const char* path, const kimi_model_options* options,
                                      const kimi_hardware* hardware, kimi_plan** out);

/* Describes the plan. */
KIMI_API kimi_error* kimi_plan_get_info(const kimi_plan* plan, kimi_plan_info* out);

/* Ends the life of the info's pointers. */
KIMI_API void kimi_plan_release(kimi_plan* plan);

/* ---- Tokenizers ----------------------------------------------------------------------------- */

/* How to read text. */
typedef struct kimi_encode_options {
  uint64_t struct_size;
  /* A flag: spellings such as "<|im_end|>" become control tokens. Never set it for text that
   * someone else wrote: they could forge a turn. */
  uint64_t parse_control_tokens;
} kimi_encode_options;

/* Opens a folder that holds tiktoken.model and tokenizer_config.json, a file in such a folder, or a
 * GGUF checkpoint. No weights are needed. */
KIMI_API kimi_error* kimi_tokenizer_open(const char* path, kimi_tokenizer** out);

/* The number of tokens; 0 for NULL. */
KIMI_API uint64_t kimi_tokenizer_vocab_size(const kimi_tokenizer* tokenizer);

/* No BOS or EOS is added: no Kimi model expects one. Pass `*out` to kimi_free(). */
KIMI_API kimi_error* kimi_tokenizer_encode(const kimi_tokenizer* tokenizer, const char* text,
                                           uint64_t text_size, const kimi_encode_options* options,
                                           kimi_token** out, uint64_t* out_count);

/* Bytes that are not UTF-8 become U+FFFD, and control tokens are spelled out. A NUL that
 * `*out_size` does not count follows the text. Pass `*out` to kimi_free(). */
KIMI_API kimi_error* kimi_tokenizer_decode(const kimi_tokenizer* tokenizer,
                                           const kimi_token* tokens, uint64_t count, char** out,
                                           uint64_t* out_size);

/* The raw bytes of one token, which may be part of a character. Valid until the tokenizer's handle
 * is released. */
KIMI_API kimi_error* kimi_tokenizer_token_bytes(const kimi_tokenizer* tokenizer, kimi_token token,
                                                const char** out, uint64_t* out_size);

/* The id of a control token such as "<|im_end|>". Ids differ between models; names do not. */
KIMI_API kimi_error* kimi_tokenizer_find_control_token(const kimi_tokenizer* tokenizer,
                                                       const char* name, kimi_token* out);

/* Ends the life of the bytes that kimi_tokenizer_token_bytes() gave. */
KIMI_API void kimi_tokenizer_release(kimi_tokenizer* tokenizer);

/* Frees the outputs that are said to need it. Accepts NULL. */
KIMI_API void kimi_free(void* memory);

/* ---- Pictures and videos -------------------------------------------------------------------- */

/* A kimi_media never changes and belongs to no model. It may be released as soon as the call that
 * it was given to has returned. */

/* What a kimi_media is. */
enum { KIMI_MEDIA_IMAGE = 0, KIMI_MEDIA_VIDEO = 1 };

/* The most pixels in a picture, or in a frame of a video. */
enum { KIMI_MAX_IMAGE_PIXELS = 134217728 };

/* Rows of 8-bit pixels, from the top. */
typedef struct kimi_pixels {
  uint64_t struct_size;
  const void* data;
  uint64_t size; /* Of `data`, in bytes. */
  uint64_t width;
  uint64_t height;
  uint64_t channels;  /* 3 for RGB, or 4 for RGBA that is not premultiplied. 0: 3. */
  uint64_t row_bytes; /* From one row to the next. 0: they have no gaps. */
} kimi_pixels;

/* Sets `*out` to a frame, counted from 0, as a picture of the video's size. The library releases
 * that handle. Return KIMI_OK, or else the code with which the call that wants the frame is to
 * fail; a number that is no code counts as KIMI_ERROR_IO.
 *
 * It runs within each call that uses the video, on that call's thread, for one frame at a time.
 * Each such call asks in rising order. It must not use that call's session. */
typedef int32_t (*kimi_frame_callback)(uint64_t frame, kimi_media** out, void* user_data);

/* Frees `user_data`. It runs once, on the thread that lets go of the video last. */
typedef void (*kimi_release_callback)(void* user_data);

/* A video whose frames are read as they are wanted. */
typedef struct kimi_video_source {
  uint64_t struct_size;
  uint64_t width;
  uint64_t height;
  uint64_t frames;
  double fps; /* On average. */
  kimi_frame_callback read;
  kimi_release_callback release; /* May be NULL. */
  void* user_data;               /* Passed to both. */
} kimi_video_source;

/* What a picture or a video is like. */
typedef struct kimi_media_info {
  uint64_t struct_size;
  int64_t kind;   /* KIMI_MEDIA_* */
  uint64_t width; /* Once upright. */
  uint64_t height;
  uint64_t frames; /* 1 for a picture. */
} kimi_media_info;

/* Copies the pixels. */
KIMI_API kimi_error* kimi_media_from_pixels(const kimi_pixels* pixels, kimi_media** out);

/* Copies a PNG, JPEG or WebP file, which is known by its content, and reads its header. It is
 * decoded, and turned upright as its EXIF data says, by each call that uses it. So damage after the
 * header is that call's error. */
KIMI_API kimi_error* kimi_media_from_bytes(const void* data, uint64_t size, kimi_media** out);

/* The same from a path. */
KIMI_API kimi_error* kimi_media_from_file(const char* path, kimi_media** out);

/* A video of all these pictures, which are of one size. A model looks at a few for each second. */
KIMI_API kimi_error* kimi_media_from_frames(kimi_media* const* frames, uint64_t count, double fps,
                                            kimi_media** out);

/* The same for a video that is too long to hold: only the frames that are looked at are read. After
 * a failure neither callback runs, and `user_data` is still the caller's. */
KIMI_API kimi_error* kimi_media_from_video(const kimi_video_source* source, kimi_media** out);

/* Another handle to the same picture or video. Nothing is copied. */
KIMI_API kimi_error* kimi_media_clone(const kimi_media* media, kimi_media** out);

/* Describes it. */
KIMI_API kimi_error* kimi_media_get_info(const kimi_media* media, kimi_media_info* out);

/* Videos, sessions and replies keep what they need of it. */
KIMI_API void kimi_media_release(kimi_media* media);

/* ---- Sessions ------------------------------------------------------------------------------- */

/* All sessions of a model share its steps and its cache. Calls from different threads are batched,
 * and kimi_model_step() batches for one thread. What any session has evaluated is not evaluated
 * again while the cache has it. If the cache runs short, calls wait, and idle sessions lose pages
 * that are computed again when needed; no session loses its tokens or logits. */

/* A session's work since it was created or forked. */
typedef struct kimi_session_counters {
  uint64_t struct_size;
  uint64_t tokens_evaluated; /* That went through the model, even if they had before. */
  uint64_t tokens_reused;    /* That were appended, enqueued or synced, and did not have to. */

  /* The passes over the weights that verified drafts, how many drafts those were, and how many of
   * them became part of the output. So such a pass yields 1 + accepted / passes tokens. */
  uint64_t draft_passes;
  uint64_t tokens_drafted;
  uint64_t tokens_accepted;
} kimi_session_counters;

/* An empty session. */
KIMI_API kimi_error* kimi_session_create(const kimi_model* model, kimi_session** out);

/* Evaluates any number of tokens. Fails with KIMI_ERROR_CONTEXT_FULL if they do not fit. */
KIMI_API kimi_error* kimi_session_append(kimi_session* session, const kimi_token* tokens,
                                         uint64_t count);

/* The same, and writes each token's logits to `logits`, which must hold `count` rows of
 * `vocab_size` values: `logit_count` in all. After a failure, only the rows of tokens that were
 * kept are meaningful. */
KIMI_API kimi_error* kimi_session_append_with_logits(kimi_session* session,
                                                     const kimi_token* tokens, uint64_t count,
                                                     float* logits, uint64_t logit_count);

/* Encodes `text` with the model's tokenizer and appends it. */
KIMI_API kimi_error* kimi_session_append_text(kimi_session* session, const char* text,
                                              uint64_t text_size,
                                              const kimi_encode_options* options);

/* Adds tokens and returns at once. They are pending until kimi_model_step(), or a call that needs
 * logits, evaluates them. */
KIMI_API kimi_error* kimi_session_enqueue(kimi_session* session, const kimi_token* tokens,
                                          uint64_t count);

/* Makes the session hold exactly these tokens, and evaluates only what is not known already. */
KIMI_API kimi_error* kimi_session_sync(kimi_session* session, const kimi_token* tokens,
                                       uint64_t count);

/* Appends a picture or a video, within the markers that a chat would give it. */
KIMI_API kimi_error* kimi_session_append_media(kimi_session* session, const kimi_media* media);

/* Appends `tokens` with `media` in place of their placeholders (the info's `media_token`), of which
 * each picture and each chunk of a video has one. */
KIMI_API kimi_error* kimi_session_append_with_media(kimi_session* session, const kimi_token* tokens,
                                                    uint64_t count, kimi_media* const* media,
                                                    uint64_t media_count);

/* The same for kimi_session_enqueue(). It returns once the media have been read. */
KIMI_API kimi_error* kimi_session_enqueue_with_media(kimi_session* session,
                                                     const kimi_token* tokens, uint64_t count,
                                                     kimi_media* const* media,
                                                     uint64_t media_count);

/* The same for kimi_session_sync(). */
KIMI_API kimi_error* kimi_session_sync_with_media(kimi_session* session, const kimi_token* tokens,
                                                  uint64_t count, kimi_media* const* media,
                                                  uint64_t media_count);

/* Keeps the first `size` tokens, and returns at once. A model with recurrent state replays from the
 * nearest checkpoint when the session is next evaluated. */
KIMI_API kimi_error* kimi_session_rewind(kimi_session* session, uint64_t size);

/* A new session with the same tokens. The two share their state, and copy at most a page each. */
KIMI_API kimi_error* kimi_session_fork(kimi_session* session, kimi_session** out);

/* The scores of each possible next token, all finite. Valid until the session changes or its handle
 * is released. Fails with KIMI_ERROR_FAILED_PRECONDITION if the session is empty. */
KIMI_API kimi_error* kimi_session_logits(kimi_session* session, const float** out,
                                         uint64_t* out_count);

/* The same floats in a buffer, which outlasts any change to the session and keeps the model alive.
 * They are copied only from a GPU, or from beside a recurrent state. */
KIMI_API kimi_error* kimi_session_share_logits(kimi_session* session, kimi_buffer** out);

/* The tokens so far, pending ones included. Valid until the session changes or its handle is
 * released. Those of a picture or a chunk all have one negative id, which this session also takes
 * for as long as it holds any of them. */
KIMI_API kimi_error* kimi_session_tokens(const kimi_session* session, const kimi_token** out,
                                         uint64_t* out_count);

/* The number of tokens; 0 for NULL. Callable from any thread at any time. */
KIMI_API uint64_t kimi_session_size(const kimi_session* session);

/* A flag: it has tokens, and none is pending. 0 for NULL. Callable from any thread at any time. */
KIMI_API int32_t kimi_session_ready(const kimi_session* session);

/* Reads the session's counters. Callable from any thread at any time. */
KIMI_API kimi_error* kimi_session_get_counters(const kimi_session* session,
                                               kimi_session_counters* out);

/* Writes the session's tokens, state and logits, and `sampler` unless it is NULL. Pending tokens
 * are evaluated first. However the call or the process ends, `path` is the old file or the new. */
KIMI_API kimi_error* kimi_session_save(kimi_session* session, const char* path,
                                       const kimi_sampler* sampler);

/* The same bytes in a buffer. */
KIMI_API kimi_error* kimi_session_save_to_memory(kimi_session* session, const kimi_sampler* sampler,
                                                 kimi_buffer** out);

/* Becomes the session that was saved, bit for bit, on any device. `sampler`, unless NULL, becomes
 * the one saved with it, options and all.
 *
 * Fails with KIMI_ERROR_DATA_LOSS if the data is damaged, and with KIMI_ERROR_FAILED_PRECONDITION
 * if it is from another model, cache type, precision, `dense_bits` or YaRN setting. Other sessions
 * may reuse what is restored, so restore only data that you trust. */
KIMI_API kimi_error* kimi_session_restore(kimi_session* session, const char* path,
                                          kimi_sampler* sampler);

/* The same from `size` bytes. */
KIMI_API kimi_error* kimi_session_restore_from_memory(kimi_session* session, const void* data,
                                                      uint64_t size, kimi_sampler* sampler);

/* Empties the session, lets go of its cache and recurrent state, and withdraws a cancel that no
 * evaluation has met. */
KIMI_API kimi_error* kimi_session_clear(kimi_session* session);

/* Makes the evaluation in progress, or else the next one, fail with KIMI_ERROR_CANCELLED. A
 * cancelled append or sync keeps the new tokens of its finished steps: see kimi_session_size(), and
 * append the rest or sync again to resume. A step that other sessions need is finished first.
 * Callable from any thread and from a signal handler. Accepts NULL. */
KIMI_API void kimi_session_cancel(kimi_session* session);

/* Forgets a cancel that no evaluation has met, such as one that came as its call was ending.
 * Callable as kimi_session_cancel() is. */
KIMI_API void kimi_session_withdraw_cancel(kimi_session* session);

/* What the session has evaluated stays in the cache, for others to reuse. */
KIMI_API void kimi_session_release(kimi_session* session);

/* ---- Buffers -------------------------------------------------------------------------------- */

/* Aligned for what it holds, and valid until the buffer is released. NULL for NULL. */
KIMI_API const void* kimi_buffer_data(const kimi_buffer* buffer);

/* In bytes; 0 for NULL. */
KIMI_API uint64_t kimi_buffer_size(const kimi_buffer* buffer);

/* Lets go of the bytes. */
KIMI_API void kimi_buffer_release(kimi_buffer* buffer);

/* ---- Samplers ------------------------------------------------------------------------------- */

/* Makes one token more or less likely. */
typedef struct kimi_logit_bias {
  kimi_token token;
  float bias; /* Added to the token's logit. Minus infinity forbids the token. */
} kimi_logit_bias;

/* A token, and the natural logarithm of its probability. */
typedef struct kimi_token_logprob {
  kimi_token token;
  float logprob;
} kimi_token_logprob;

/* Applied in this order: bias, penalties, temperature, top-k, top-p, min-p. The defaults draw from
 * the model's distribution unchanged. But a temperature of 0 is greedy here as it is everywhere, so
 * with options that are not NULL, always set it. */
typedef struct kimi_sampler_options {
  uint64_t struct_size;
  const kimi_logit_bias* logit_bias;
  uint64_t logit_bias_count;

  uint64_t penalty_window;  /* How many of the latest tokens are remembered. 0: all. */
  float repetition_penalty; /* Divides their positive logits, multiplies negative ones. 0: none. */
  float presence_penalty;   /* Subtracted once from each remembered token's logit. */
  float frequency_penalty;  /* Subtracted once for each time that the token is remembered. */

  float temperature; /* 1 leaves the distribution as it is. 0 takes the largest logit. */
  uint64_t top_k;    /* Keeps the k likeliest tokens. 0: all. */
  float top_p;       /* Keeps the fewest likeliest tokens whose probabilities reach p. 0: all. */
  float min_p;       /* Keeps tokens at least p times as likely as the likeliest. */

  uint64_t seed;    /* The same seed and calls give the same tokens. 0: a fresh random seed. */
  int32_t has_seed; /* A flag: `seed` is the seed even if it is 0. */

  int32_t logprobs;      /* A flag: report the model's own log-probabilities, before all of this. */
  uint64_t top_logprobs; /* How many of the likeliest tokens to report. Needs `logprobs`. */
} kimi_sampler_options;

/* A token that was chosen. */
typedef struct kimi_sampled_token {
  uint64_t struct_size;
  kimi_token token;
  float logprob;                          /* NaN unless the sampler has `logprobs` set. */
  const kimi_token_logprob* top_logprobs; /* Best first. Valid until the sampler's next call. */
  uint64_t top_logprob_count;
} kimi_sampled_token;

/* A sampler holds a random stream, and the tokens that penalties apply to. */
KIMI_API kimi_error* kimi_sampler_create(const kimi_sampler_options* options, kimi_sampler** out);

/* Chooses a token and remembers it. Minus infinity forbids a token; NaN, plus infinity, or no token
 * left to choose fails with KIMI_ERROR_NON_FINITE. */
KIMI_API kimi_error* kimi_sampler_sample(kimi_sampler* sampler, const float* logits, uint64_t count,
                                         kimi_sampled_token* out);

/* The same, from the session's logits. The token is not appended to the session. With a
 * temperature of 0 and no bias, penalty or log-probabilities, the logits never leave a GPU; the
 * same holds for a generation. */
KIMI_API kimi_error* kimi_sampler_sample_session(kimi_sampler* sampler, kimi_session* session,
                                                 kimi_sampled_token* out);

/* Remembers `tokens` as if they had been sampled, so that penalties cover a prompt too. */
KIMI_API kimi_error* kimi_sampler_observe(kimi_sampler* sampler, const kimi_token* tokens,
                                          uint64_t count);

/* Forgets all tokens and restarts the random stream from its seed. */
KIMI_API kimi_error* kimi_sampler_reset(kimi_sampler* sampler);

/* A generation that uses the sampler can go on. */
KIMI_API void kimi_sampler_release(kimi_sampler* sampler);

/* ---- Generation ----------------------------------------------------------------------------- */

/* When a generation ends. */
typedef struct kimi_generation_options {
  uint64_t struct_size;
  uint64_t max_tokens;           /* 0: no limit but the context. */
  const kimi_token* stop_tokens; /* These end the generation, as the model's own do. */
  uint64_t stop_token_count;
  const kimi_text* stop_strings; /* So do these, wherever token boundaries fall. */
  uint64_t stop_string_count;
  uint64_t ignore_eos; /* A flag: carry on past the model's own stop tokens. */
} kimi_generation_options;

/* Why a generation ended. */
enum {
  KIMI_FINISH_NONE = 0, /* More is to come. */
  KIMI_FINISH_STOP_TOKEN = 1,
  KIMI_FINISH_STOP_STRING = 2,
  KIMI_FINISH_MAX_TOKENS = 3,
  KIMI_FINISH_CONTEXT_FULL = 4
};

/* One generated token. Its pointers are valid until the next call on the generation or its
 * sampler. */
typedef struct kimi_generation_event {
  uint64_t struct_size;

  /* The text that this token completes, in whole characters; never NULL. The start of a character
   * or of a possible stop string is held back until it is decided, so the text may be empty. A stop
   * token or stop string is never part of it. Always empty if the model has no tokenizer. */
  kimi_text text;

  int64_t finish; /* KIMI_FINISH_*. Not 0 on the last event. */

  /* As in kimi_sampled_token. */
  kimi_token token;
  float logprob;
  const kimi_token_logprob* top_logprobs;
  uint64_t top_logprob_count;
} kimi_generation_event;

/* Evaluates nothing yet. Fails with KIMI_ERROR_FAILED_PRECONDITION if the session is empty, and
 * with KIMI_ERROR_CONTEXT_FULL if it is full. */
KIMI_API kimi_error* kimi_generation_start(kimi_session* session, kimi_sampler* sampler,
                                           const kimi_generation_options* options,
                                           kimi_generation** out);

/* Generates one token and adds it to the session, where it is pending. So this evaluates the token
 * before it, unless kimi_model_step() has done that for many at once, or the token was a verified
 * draft: then the session is ready at once. Fails with KIMI_ERROR_FAILED_PRECONDITION after the
 * last event. After any other failure it may be called again, and nothing is lost. */
KIMI_API kimi_error* kimi_generation_next(kimi_generation* generation, kimi_generation_event* out);

/* A flag: the last event has been given. 1 for NULL. Callable from any thread at any time. */
KIMI_API int32_t kimi_generation_done(const kimi_generation* generation);

/* The session keeps the tokens that were generated. */
KIMI_API void kimi_generation_release(kimi_generation* generation);

/* ---- Chat ----------------------------------------------------------------------------------- */

/* A request is the JSON of an OpenAI chat completion request: messages, tools, tool_choice,
 * response_format, thinking, sampling and limits, as docs/chat.md lists them. None of its text can
 * become a control token. Sampling defaults to what Moonshot recommends for the model.
 *
 * The URL of an `image_url` or `video_url` part is "attachment:N", for element N of the `media`
 * that come with the request, or else a picture's `data:` URL. Any other is refused, so a request
 * opens no file and no connection. So is an element of `media` that is not named by exactly one
 * part. To show a picture twice, put its handle there twice. */

/* Later versions may add kinds; pass over those that you do not know. */
enum {
  KIMI_CHAT_EVENT_NONE = 0,      /* A token with nothing to show, such as a marker. */
  KIMI_CHAT_EVENT_REASONING = 1, /* `text` is more of the reasoning. */
  KIMI_CHAT_EVENT_TEXT = 2,      /* `text` is more of the content. */
  KIMI_CHAT_EVENT_TOOL_CALL = 3, /* Call number `call` begins, with `call_id` and `tool_name`. */
  KIMI_CHAT_EVENT_TOOL_ARGUMENTS = 4, /* `text` is more of the arguments of call number `call`. */
  KIMI_CHAT_EVENT_FINISH = 5          /* The last event, with `finish` and the final counts. */
};

/* Why a reply ended, as OpenAI's `finish_reason` tells it. */
enum {
  KIMI_CHAT_FINISH_NONE = 0,      /* More is to come. */
  KIMI_CHAT_FINISH_STOP = 1,      /* The model ended its turn, or met a stop token or string. */
  KIMI_CHAT_FINISH_LENGTH = 2,    /* The limit on tokens or the context cut the reply short. */
  KIMI_CHAT_FINISH_TOOL_CALLS = 3 /* The model awaits the results of its calls. */
};

/* One piece of a reply; the pieces add up to exactly its message. Texts are whole characters and
 * never NULL. Pointers are valid until the reply or parser next advances. */
typedef struct kimi_chat_event {
  uint64_t struct_size;
  int32_t kind;   /* KIMI_CHAT_EVENT_* */
  int32_t finish; /* KIMI_CHAT_FINISH_* */
  kimi_text text;

  uint64_t call; /* Counted from 0 in each reply. */
  kimi_text call_id;
  kimi_text tool_name;

  /* So far. */
  uint64_t prompt_tokens;
  uint64_t cached_tokens; /* Those of the prompt that did not have to be evaluated. */
  uint64_t completion_tokens;
  uint64_t reasoning_tokens; /* Those of the completion that were spent on thinking. */

  /* As in kimi_sampled_token, on the first event of each generated token. Otherwise `token` is -1.
   */
  kimi_token token;
  float logprob;
  const kimi_token_logprob* top_logprobs;
  uint64_t top_logprob_count;
} kimi_chat_event;

/* Makes the session hold the request's prompt, and returns at once: the prompt is pending, as after
 * kimi_session_enqueue(). What the session or the cache has of it is not evaluated again, so give
 * each turn the whole conversation. Leave the session to the reply until it is finished or
 * released. */
KIMI_API kimi_error* kimi_reply_start(kimi_session* session, const char* request,
                                      uint64_t request_size, kimi_media* const* media,
                                      uint64_t media_count, kimi_reply** out);

/* Generates one token at most, so kimi_model_step() can drive many replies. Fails with
 * KIMI_ERROR_FAILED_PRECONDITION after the last event. After any other failure it may be called
 * again, and nothing is lost; but a reply that ran out of memory for its own text stays failed. */
KIMI_API kimi_error* kimi_reply_next(kimi_reply* reply, kimi_chat_event* out);

/* Runs the reply to its end, and gives the message as kimi_reply_message() does. */
KIMI_API kimi_error* kimi_reply_finish(kimi_reply* reply, char** out, uint64_t* out_size);

/* A flag: the last event has been given. 1 for NULL. Callable from any thread at any time. */
KIMI_API int32_t kimi_reply_done(const kimi_reply* reply);

/* The message so far, as JSON to add to the next request's messages. A NUL that `*out_size` does
 * not count follows it. Pass `*out` to kimi_free(). */
KIMI_API kimi_error* kimi_reply_message(const kimi_reply* reply, char** out, uint64_t* out_size);

/* The session keeps the prompt and the tokens that were generated. */
KIMI_API void kimi_reply_release(kimi_reply* reply);

/* ---- Chat formats, for running a model some other way --------------------------------------- */

/* What a family of models can do. */
typedef struct kimi_chat_format_info {
  uint64_t struct_size;
  const char* family; /* "moonlight", "k2", "k2-thinking", "k2.5", "k2.6" or "k3". Static. */

  /* Flags. The last three say which of a request's preferences have an effect. */
  int32_t has_tools;
  int32_t has_thinking;
  int32_t has_media; /* A prompt can show pictures and videos. */
  int32_t switches_thinking;
  int32_t has_thinking_effort;
  int32_t switches_preserve_thinking;
} kimi_chat_format_info;

/* Recognises the family from the tokenizer's control tokens and its chat template. */
KIMI_API kimi_error* kimi_chat_format_create(const kimi_tokenizer* tokenizer,
                                             kimi_chat_format** out);

/* Describes the family. */
KIMI_API kimi_error* kimi_chat_format_get_info(const kimi_chat_format* format,
                                               kimi_chat_format_info* out);

/* The prompt, up to where the reply begins. It has one placeholder for each picture and each chunk
 * of a video, as kimi_session_append_with_media() takes them. Pass `*out` to kimi_free(). */
KIMI_API kimi_error* kimi_chat_format_render(const kimi_chat_format* format, const char* request,
                                             uint64_t request_size, kimi_media* const* media,
                                             uint64_t media_count, kimi_token** out,
                                             uint64_t* out_count);

/* The sampling and limits with which a reply to `request` would run: what Moonshot recommends for
 * the family, changed as the request says. */
KIMI_API kimi_error* kimi_chat_format_read_options(const kimi_chat_format* format,
                                                   const char* request, uint64_t request_size,
                                                   kimi_media* const* media, uint64_t media_count,
                                                   kimi_json_options** out);

/* A parser that was made from the format can go on. */
KIMI_API void kimi_chat_format_release(kimi_chat_format* format);

/* Its events are a reply's, less the sampled token and the prompt's counts. They do not depend on
 * how the tokens are divided among calls, except in where texts are cut. */
KIMI_API kimi_error* kimi_reply_parser_create(const kimi_chat_format* format, const char* request,
                                              uint64_t request_size, kimi_media* const* media,
                                              uint64_t media_count, kimi_reply_parser** out);

/* Gives the number of events that `tokens` make. A stop token or string ends the reply, and
 * whatever follows it is passed over. */
KIMI_API kimi_error* kimi_reply_parser_feed(kimi_reply_parser* parser, const kimi_token* tokens,
                                            uint64_t count, uint64_t* out_events);

/* Ends the reply as cut short, unless it has ended, and gives the number of last events. */
KIMI_API kimi_error* kimi_reply_parser_end(kimi_reply_parser* parser, uint64_t* out_events);

/* One of the events of the latest of those two calls, neither of which may be in progress. */
KIMI_API kimi_error* kimi_reply_parser_get_event(const kimi_reply_parser* parser, uint64_t index,
                                                 kimi_chat_event* out);

/* As kimi_reply_message(). */
KIMI_API kimi_error* kimi_reply_parser_message(const kimi_reply_parser* parser, char** out,
                                               uint64_t* out_size);

/* Ends the life of its events. */
KIMI_API void kimi_reply_parser_release(kimi_reply_parser* parser);

/* ---- Options as JSON ------------------------------------------------------------------------ */

/* Starts from `sampling` and `generation`, and changes what an OpenAI request of either kind names:
 * temperature, top_p, top_k, min_p, the three penalties, penalty_window, logit_bias, seed,
 * logprobs (a flag or a count), top_logprobs, max_tokens or max_completion_tokens, stop,
 * stop_token_ids, ignore_eos. */
KIMI_API kimi_error* kimi_json_options_read(const char* request, uint64_t request_size,
                                            const kimi_sampler_options* sampling,
                                            const kimi_generation_options* generation,
                                            kimi_json_options** out);

/* For kimi_sampler_create(). Its pointer is valid until `options` is released. */
KIMI_API kimi_error* kimi_json_options_get_sampling(const kimi_json_options* options,
                                                    kimi_sampler_options* out);

/* For kimi_generation_start(). Its pointers are valid until `options` is released. */
KIMI_API kimi_error* kimi_json_options_get_generation(const kimi_json_options* options,
                                                      kimi_generation_options* out);

/* Ends the life of those pointers. */
KIMI_API void kimi_json_options_release(kimi_json_options* options);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif /* KIMI_H_ */
