kimi_library(api
  SOURCES
    chat_format.cc draft_judge.cc generation.cc model.cc plan.cc reply.cc reply_parser.cc sampler.cc
    saving.cc session.cc stepping.cc token_source.cc tokenizer.cc version.cc world.cc
  LIBRARIES kimi_chat kimi_engine kimi_sampling kimi_text)
