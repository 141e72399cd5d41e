// Renders chats for the Python tests. Each line of input holds a folder, the fields of a Chat, the time, and a number
// of extra threads. Each line of output is {text, literal, seconds}, {error, code}, or null if there is no template.
#include <ctime>
#include <future>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "text/chat/chat_template.h"

namespace {

using namespace bolide;
using nlohmann::json;

json answer(const ChatTemplate& chat_template, const json& request) {
  Chat chat{.tools_json = request["tools_json"],
            .variables_json = request["variables_json"],
            .add_generation_prompt = request["add_generation_prompt"],
            .continue_final_message = request.value("continue_final_message", false)};
  for (const json& message : request["messages"]) chat.messages.push_back({message[0], message[1], message[2]});
  const auto render = [&] {
    return chat_template.render(chat, std::chrono::system_clock::from_time_t(request["now"]));
  };
  try {
    std::vector<std::future<PromptText>> others(request["threads"].get<int>());
    for (auto& other : others) other = std::async(std::launch::async, render);
    const std::clock_t start = std::clock();
    const PromptText prompt = render();
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    for (auto& other : others) {
      if (other.get().text != prompt.text) fail(ErrorCode::internal, "threads disagree");
    }
    json literal = json::array();
    for (const ByteRange& range : prompt.literal) literal.push_back({range.begin, range.end});
    return {{"text", prompt.text}, {"literal", literal}, {"seconds", seconds}};
  } catch (const Error& error) {
    return {{"error", error.what()}, {"code", static_cast<int>(error.code())}};
  }
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  std::map<std::string, std::optional<ChatTemplate>> loaded;
  for (std::string line; std::getline(std::cin, line);) {
    const json request = json::parse(line);
    const std::string folder = request["folder"];
    if (!loaded.contains(folder)) loaded.emplace(folder, ChatTemplate::load(folder));
    const std::optional<ChatTemplate>& chat_template = loaded.at(folder);
    std::cout << (chat_template ? answer(*chat_template, request) : json()) << std::endl;
  }
}
