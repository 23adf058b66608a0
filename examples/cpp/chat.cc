// A chat in which the model may call a tool.
#include <iostream>

#include "kimi/kimi.h"

constexpr const char* kWeatherTool = R"({"type": "function", "function": {
  "name": "get_weather", "description": "Current weather for a city.", "strict": true,
  "parameters": {"type": "object", "properties": {"city": {"type": "string"}},
                 "required": ["city"], "additionalProperties": false}}})";

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: chat MODEL");
  const auto model = kimi::Model::Open(argv[1]).value();
  auto session = kimi::Session::Create(model).value();
  kimi::ChatRequest request = {.messages = {{.content = "What is the weather in Oslo?"}},
                               .tools = {kWeatherTool},
                               .sampling = {{.temperature = 0}}};

  while (request.messages.back().role != kimi::Role::kAssistant) {
    auto reply = kimi::Reply::Start(session, request).value();
    while (!reply.done()) {
      const kimi::ChatEvent event = reply.Next().value();
      if (event.kind == kimi::ChatEvent::Kind::kText) std::cout << event.text << std::flush;
    }
    const kimi::Message message = reply.message().value();
    request.messages.push_back(message);
    for (const kimi::ToolCall& call : message.tool_calls) {
      std::cout << "[" << call.name << " " << call.arguments << "]\n";
      request.messages.push_back({.role = kimi::Role::kTool,
                                  .content = R"({"temperature": 12, "conditions": "rainy"})",
                                  .tool_call_id = call.id});
    }
  }
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
