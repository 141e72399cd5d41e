#include "text/chat/chat_template.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/file.h"
#include "core/log.h"
#include "text/chat/conversation.h"
#include "text/chat/interpreter.h"

namespace bolide {

// A parsed template, or the reason why there is none.
struct ParsedTemplate {
  std::string file;
  std::string source;
  jinja::Node root;
  std::optional<Error> error;
};

namespace {

namespace fs = std::filesystem;
using jinja::Dict;
using jinja::Kind;
using jinja::Value;

// The only names that are ever chosen.
constexpr std::string_view kDefault = "default", kToolUse = "tool_use";

struct Source {
  std::string file;
  std::string text;
};
using Sources = std::map<std::string, Source, std::less<>>;

Dict parse_template_settings(std::string_view json, const std::string& file) {
  const Value settings = jinja::value_from_json(json, file, ErrorCode::corrupt);
  if (!settings.is(Kind::dict))
    fail(ErrorCode::corrupt, "{} must hold an object, found {}", file, settings.type_name());
  return settings.members();
}

// Empty if the file does not exist. Messages reach clients, so they name the file without its folder.
Dict read_settings(const fs::path& folder, const std::string& file) {
  return fs::exists(folder / file) ? parse_template_settings(read_file(folder / file), file) : Dict();
}

Sources sources_in_files(const fs::path& folder) {
  Sources sources;
  const auto add = [&](std::string_view name, const std::string& file) {
    if (fs::exists(folder / file)) sources[std::string(name)] = {file, read_file(folder / file)};
  };
  add(kDefault, "chat_template.jinja");
  add(kToolUse, "additional_chat_templates/tool_use.jinja");
  return sources;
}

// `chat_template` is a template, a list of {name, template}, or an object of templates by name.
Sources sources_in_settings(const Dict& settings, const std::string& file) {
  Sources sources;
  const auto add = [&](const Value& name, const Value& text) {
    if (!name.is_string() || !text.is_string()) {
      fail(ErrorCode::corrupt, "chat_template in {} must be a string or a list of named templates", file);
    }
    sources[std::string(name.view())] = {file, std::string(text.view())};
  };
  const Value* found = settings.find("chat_template");
  if (!found || found->is(Kind::none)) return sources;
  if (found->is(Kind::dict)) {
    for (const auto& [name, text] : found->members().entries()) add(name, text);
  } else if (found->is(Kind::list)) {
    for (const Value& entry : found->items()) {
      add(find_item(entry, Value::string("name")), find_item(entry, Value::string("template")));
    }
  } else {
    add(Value::string(kDefault), *found);
  }
  return sources;
}

// A token is a string, or an object with a `content`. Null removes one.
void add_special_tokens(Dict& tokens, const Dict& settings, bool any_name = false) {
  for (const auto& [name, value] : settings.entries()) {
    if (name.view() == "extra_special_tokens" && value.is(Kind::dict))
      add_special_tokens(tokens, value.members(), true);
    if (!any_name && !name.view().ends_with("_token")) continue;
    const Value text = value.is(Kind::dict) ? find_item(value, Value::string("content")) : value;
    if (text.is_string()) tokens.set(name, Value::string(text.view()));
    if (text.is(Kind::none)) tokens.set(name, Value::undefined(name));
  }
}

Error in_file(const std::string& file, const Error& error) {
  return {error.code(), fmt::format("the chat template in {}, {}", file, error.what())};
}

ParsedTemplate failed(const Error& error) {
  log(LogLevel::warning, "chat requests will fail: {}", error.what());
  return {.error = error};
}

std::optional<ParsedTemplate> compile(const Sources& sources, std::string_view name) {
  const auto found = sources.find(name);
  if (found == sources.end()) return std::nullopt;
  const auto& [file, text] = found->second;
  log(LogLevel::info, "using the {} chat template in {}", name, file);
  try {
    return ParsedTemplate{.file = file, .source = text, .root = jinja::parse(text)};
  } catch (const Error& error) {
    return failed(in_file(file, error));
  }
}

// As in transformers, a message is continued by putting a mark after it, and cutting the prompt there.
constexpr std::string_view kEndMark = "END_OF_THE_MESSAGE_TO_CONTINUE";

Chat marked_at_end(Chat chat) {
  chat.messages.back().content.append(kEndMark) += ' ';
  chat.add_generation_prompt = chat.continue_final_message = false;
  return chat;
}

PromptText cut_at_mark(PromptText prompt) {
  const std::string_view text = prompt.text;
  std::size_t end = text.rfind(kEndMark);
  if (end == text.npos) {
    fail(ErrorCode::invalid_argument, "the last message cannot be continued, because the chat template leaves it out");
  }
  // A template that trims the space after the mark would have trimmed the message.
  if (!text.substr(end + kEndMark.size()).starts_with(' ')) end = jinja::skip_spaces_backward(text.substr(0, end));
  prompt.text.resize(end);
  std::erase_if(prompt.literal, [&](const ByteRange& range) { return range.begin >= end; });
  if (!prompt.literal.empty()) prompt.literal.back().end = std::min(prompt.literal.back().end, end);
  return prompt;
}

}  // namespace

struct ChatTemplate::State {
  std::optional<ParsedTemplate> plain;
  std::optional<ParsedTemplate> tool_use;
  Dict special_tokens;
};

std::optional<ChatTemplate> ChatTemplate::load(const fs::path& folder) {
  auto state = std::make_shared<State>();
  try {
    const Dict config = read_settings(folder, "tokenizer_config.json");
    Sources sources = sources_in_files(folder);
    if (sources.empty())
      sources = sources_in_settings(read_settings(folder, "chat_template.json"), "chat_template.json");
    if (sources.empty()) sources = sources_in_settings(config, "tokenizer_config.json");
    if (sources.empty()) return std::nullopt;
    add_special_tokens(state->special_tokens, config);
    // transformers reads the older file only if the configuration is of the older kind, and then prefers it.
    if (!config.find("added_tokens_decoder")) {
      add_special_tokens(state->special_tokens, read_settings(folder, "special_tokens_map.json"));
    }
    state->plain = compile(sources, kDefault);
    state->tool_use = compile(sources, kToolUse);
  } catch (const Error& error) {
    state->plain = failed(error);
  }
  return ChatTemplate(std::move(state));
}

std::optional<ChatTemplate> ChatTemplate::from_config(std::string_view config_json, const std::string& file) {
  const Dict config = parse_template_settings(config_json, file);
  const Sources sources = sources_in_settings(config, file);
  if (sources.empty()) return std::nullopt;
  auto state = std::make_shared<State>(State{compile(sources, kDefault), compile(sources, kToolUse)});
  add_special_tokens(state->special_tokens, config);
  return ChatTemplate(std::move(state));
}

bool ChatTemplate::mentions(std::string_view text) const {
  const auto holds = [&](const auto& parsed) { return parsed && parsed->source.find(text) != std::string::npos; };
  return holds(state_->plain) || holds(state_->tool_use);
}

PromptText ChatTemplate::render(const Chat& chat, std::chrono::system_clock::time_point now) const {
  if (chat.continue_final_message && !chat.messages.empty()) return cut_at_mark(render(marked_at_end(chat), now));
  const std::optional<ParsedTemplate>& chosen =
      !chat.tools_json.empty() && state_->tool_use ? state_->tool_use : state_->plain;
  if (!chosen) fail(ErrorCode::unsupported, "the model has named chat templates, but none called '{}'", kDefault);
  if (chosen->error) throw Error(*chosen->error);
  Dict variables = state_->special_tokens;
  jinja::add_conversation(variables, chat);
  try {
    return jinja::render(chosen->root, variables, now).release();
  } catch (const Error& error) {
    throw in_file(chosen->file, error);
  }
}

}  // namespace bolide
