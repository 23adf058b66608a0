// Graphs that a capture has made: inspection, instantiation and replay.

#include <algorithm>
#include <utility>
#include <vector>

#include "emulator/runtime/capture.h"
#include "emulator/runtime/runtime.h"
#include "emulator/runtime/streams.h"

namespace kimi::emulator {
namespace {

cudaError_t Instantiate(const char* call, cudaGraphExec_t* executable, cudaGraph_t graph,
                        unsigned long long flags) {
  return Call(call, [&](Runtime& runtime) {
    if (flags != 0) Unimplemented("flags");
    cudaGraphExec_t& handle = Out(executable);
    const Graph& source = runtime.graphs.Get(graph);
    runtime.RequireHealthy(source.device);
    handle = runtime.executables.Add(source);
    ++runtime.statistics.graph_instantiations;
  });
}

Stream& GetStreamFor(Runtime& runtime, const Graph& graph, cudaStream_t handle) {
  Stream& stream = GetStreamOfCurrentDevice(runtime, handle);
  if (stream.device != graph.device) Misuse("the graph was captured on another device");
  if (stream.captured.capture) {
    Invalidate(*stream.captured.capture, cudaErrorStreamCaptureUnsupported,
               "the stream is capturing");
  }
  return stream;
}

}  // namespace

extern "C" {

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
  return Instantiate(__func__, pGraphExec, graph, flags);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
  return Instantiate(__func__, pGraphExec, graph, flags);
}

cudaError_t cudaGraphUpload(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return Call(__func__, [&](Runtime& runtime) {
    Graph& graph = runtime.executables.Get(graphExec);
    graph.last_launch =
        Enqueue(runtime, GetStreamFor(runtime, graph, stream), nullptr, {graph.last_launch});
  });
}

// Only the graph's own edges order its nodes, so a missing join shows as it does between streams.
cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return Call(__func__, [&](Runtime& runtime) {
    Graph& graph = runtime.executables.Get(graphExec);
    Stream& target = GetStreamFor(runtime, graph, stream);
    const Ticket start = Enqueue(runtime, target, nullptr, {graph.last_launch});
    std::vector<Ticket> tickets;
    for (const GraphNode& node : graph.nodes) {
      if (node.work->unloaded && *node.work->unloaded) {
        Misuse("the module of " + node.work->name + " has been unloaded");
      }
      std::vector<Ticket> after = {start};
      for (const std::size_t earlier : node.after) after.push_back(tickets[earlier]);
      tickets.push_back(runtime.scheduler.Add(graph.device, node.work, std::move(after)));
      Count(runtime.statistics, *node.work, /*replayed=*/true);
      if (node.work->communicator != nullptr) target.collective = tickets.back();
    }
    graph.last_launch = Enqueue(runtime, target, nullptr, std::move(tickets));
    ++runtime.statistics.graph_launches;
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* numNodes) {
  return Call(__func__, [&](Runtime& runtime) {
    std::vector<GraphNode>& all = runtime.graphs.Get(graph).nodes;
    size_t& count = Out(numNodes);
    for (size_t i = 0; nodes != nullptr && i < count; ++i) {
      nodes[i] = i < all.size() ? reinterpret_cast<cudaGraphNode_t>(&all[i]) : nullptr;
    }
    count = nodes != nullptr ? std::min(count, all.size()) : all.size();
  });
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* pType) {
  return Call(__func__, [&](Runtime& runtime) {
    for (const auto& [handle, graph] : runtime.graphs) {
      for (const GraphNode& candidate : graph.nodes) {
        if (ToAddress(&candidate) != ToAddress(node)) continue;
        Out(pType) = candidate.work->type;
        return;
      }
    }
    Misuse("the node is in no live graph");
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return Call(__func__, [&](Runtime& runtime) { runtime.graphs.Remove(graph); });
}

// Launches that are queued still run.
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return Call(__func__, [&](Runtime& runtime) {
    runtime.RequireHealthy(runtime.executables.Remove(graphExec).device);
  });
}

}  // extern "C"
}  // namespace kimi::emulator
