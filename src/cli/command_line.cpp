#include "cli/command_line.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <limits>

#include "bolide/check.h"
#include "cli/bench/step.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/launcher.h"
#include "cli/serve.h"
#include "cli/terminal.h"
#include "cli/token_flags.h"

namespace bolide::cli {
namespace {

constexpr const char* kDefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct";
constexpr int kFailed = 1;
constexpr int kMisused = 2;

CLI::Validator at_least(double least) {
  return {[least](const std::string& text) {
            double value = 0;
            const bool valid = CLI::detail::lexical_cast(text, value) && std::isfinite(value) && value >= least;
            return valid ? "" : fmt::format("must be a number of at least {}, but is '{}'", least, text);
          },
          ""};
}

// CLI::Range lets NaN through.
CLI::Validator between(double least, double most) {
  return (at_least(least) & CLI::Range(least, most)).description("");
}

// An optional string would read an empty text as none.
CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& text,
                      const std::string& description) {
  return command.add_option_function<std::string>(
      name, [&text](const std::string& value) { text = value; }, description);
}

// What is wrong whatever the model is a wrong command line, and is found before any download.
void check_values(const EngineOptions& engine, const Request& request = {}, std::span<const std::string> steps = {}) {
  try {
    check_options(engine);
    check_request(request);
    for (const std::string& step : steps) parse_step_mix(step);
  } catch (const Error& error) {
    throw CLI::ValidationError(error.what());
  }
}

enum class Use { talk, host };

std::vector<CLI::Option*> add_adapter_options(CLI::App& command, EngineOptions& engine) {
  const auto take = [&engine](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const std::size_t equals = pair.find('=');
      if (equals == pair.npos)
        throw CLI::ValidationError("--lora", fmt::format("must be NAME=PATH, but is '{}'", pair));
      engine.adapters.push_back({pair.substr(0, equals), pair.substr(equals + 1)});
    }
  };
  const auto add_size = [&](const char* name, auto& value, const char* description) {
    return command.add_option(name, value, description)
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
        ->type_name("SIZE");
  };
  return {
      command
          .add_option_function<std::vector<std::string>>(
              "--lora", take, "A PEFT adapter's name and its folder or Hub id; may be repeated")
          ->allow_extra_args(false)
          ->type_name("NAME=PATH"),
      command.add_flag("--enable-lora", engine.enable_adapters, "Make room for adapters that are loaded later"),
      add_size("--lora-memory", engine.adapter_memory, "The device's memory for the adapters in use, such as 4GB"),
      add_size("--lora-host-memory", engine.adapter_host_memory, "The most host memory for adapters; by default 4GiB")};
}

// Returns the flags, which say how to load the model.
std::vector<CLI::Option*> add_engine_options(CLI::App& command, EngineOptions& engine, Use use, bool needs_model) {
  engine.on_download = download_display();
  CLI::Option* model =
      command.add_option("MODEL", engine.model, "A checkpoint folder, a GGUF file or a Hugging Face Hub id[:QUANT]");
  needs_model ? model->required() : model->default_val(kDefaultModel);

  const auto add = [&](const char* name, auto& value, const char* description) {
    return command.add_option(name, value, description);
  };
  std::vector<CLI::Option*> flags = {
      add("--revision", engine.revision, "A branch, tag or commit of a Hub model")->capture_default_str(),
      add("--device", engine.device, "cpu, cuda, or auto: the GPU when there is one")->capture_default_str(),
      add("--dtype", engine.dtype, "float32, float16, bfloat16, or auto: the checkpoint's")->capture_default_str(),
      add("--quantize", engine.quantize, "fp8, int8 or int4: round the layers' weights as they load"),
      add("--kv-cache-dtype", engine.kv_cache_dtype, "fp8, int8, model: as --dtype, or auto: the checkpoint's")
          ->capture_default_str(),
      command.add_flag_callback(
          "--no-pack-weights", [&engine] { engine.pack_weights = false; }, "Never pack bfloat16 weights into 12 bits"),
      add("--max-context", engine.max_context, "Prompt and output tokens of one request")->check(at_least(1)),
      add("--kv-cache-tokens", engine.kv_cache_tokens, "Tokens that the KV cache holds")->check(at_least(1)),
      add("--memory-fraction", engine.memory_fraction, "The most of the device's memory to take")
          ->check(between(0.001, 1)),
      add("--max-step-tokens", engine.max_step_tokens, "Tokens computed in one step")->check(at_least(1)),
      add("--max-sequences", engine.max_sequences, "Requests that run at once; the rest wait")->check(at_least(1)),
      add("--step-budget-ms", engine.step_budget_ms, "Cut prompts so that a step takes about this long at most")
          ->capture_default_str(),
      add("--capacity-policy", engine.capacity_policy, "fill: preempt if the KV cache runs out; or never-evict")
          ->capture_default_str(),
      add("--rolling-window", engine.rolling_window, "Attend to at most this many of the latest tokens, without end"),
      add("--attention-sinks", engine.attention_sinks, "The first tokens, which a rolling window keeps")
          ->capture_default_str()
          ->needs("--rolling-window"),
      add("--host-cache", engine.host_cache_bytes, "The most host memory for evicted prefixes, such as 32GB")
          ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
          ->type_name("SIZE"),
      add("--threads", engine.threads, "Threads of the CPU back end")->check(at_least(1)),
      command.add_flag_callback(
          "--no-prefix-cache", [&engine] { engine.prefix_cache = false; }, "Never reuse the KV of earlier prompts"),
      command.add_flag("--deterministic", engine.deterministic, "The same bits whatever the batch, on a GPU too"),
      command.add_flag("--parse-control-tokens", engine.parse_control_tokens,
                       "Read control-token text in messages as control tokens, as transformers does"),
  };
  if (use == Use::host) {
    flags.push_back(command.add_flag("--random-weights", engine.random_weights,
                                     "Use random weights; MODEL then needs only config.json"));
  }
  std::ranges::copy(add_adapter_options(command, engine), std::back_inserter(flags));
  for (CLI::Option* flag : flags) flag->group("Engine");
  return flags;
}

// A flag that adds what `parse` makes of its value to `list`.
template <class Item>
CLI::Option* add_repeated(CLI::App& command, const std::string& name, const std::string& form,
                          std::optional<Item> (*parse)(std::string_view), std::vector<Item>& list,
                          const std::string& description) {
  const auto add = [=, &list](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const std::optional<Item> item = parse(text);
      if (!item) throw CLI::ValidationError(name, fmt::format("must be {}, but is '{}'", form, text));
      list.push_back(*item);
    }
  };
  return command.add_option_function<std::vector<std::string>>(name, add, description + "; may be repeated")
      ->allow_extra_args(false)
      ->type_name(form);
}

// Any of its flags engages an optional group of settings.
template <class Value, class Settings, class Field>
CLI::Option* add_field(CLI::App& command, const std::string& name, std::optional<Settings>& settings,
                       Field Settings::* field, const std::string& description) {
  const auto set = [&settings, field](const Value& value) {
    if (!settings) settings.emplace();
    (*settings).*field = value;
  };
  return command.add_option_function<Value>(name, set, description);
}

// The engine checks their values.
std::vector<CLI::Option*> add_sampling_options(CLI::App& command, Sampling& sampling) {
  const auto add = [&](const char* name, auto& value, const char* description) {
    return command.add_option(name, value, description);
  };
  auto& decay = sampling.top_p_decay;
  auto& watermark = sampling.watermark;
  CLI::Option* decays =
      add_field<float>(command, "--top-p-decay", decay, &TopPDecay::factor, "Multiplies top-p after each token");
  std::vector<CLI::Option*> flags = {
      add("--top-k", sampling.top_k, "Sample among this many of the likeliest tokens")->check(at_least(0)),
      add("--top-p", sampling.top_p, "Sample among the likeliest tokens of this total probability"),
      decays,
      add_field<float>(command, "--top-p-floor", decay, &TopPDecay::floor, "Where the decay ends")->needs(decays),
      add_field<Token>(command, "--top-p-reset", decay, &TopPDecay::reset, "A token id that undoes the decay")
          ->needs(decays),
      add("--min-p", sampling.min_p, "Drop tokens below this share of the highest probability"),
      add("--typical-p", sampling.typical_p, "Sample among the most typical tokens of this total probability"),
      add("--repetition-penalty", sampling.repetition_penalty,
          "Above 1, discourages tokens of the prompt and the answer"),
      add("--presence-penalty", sampling.presence_penalty,
          "Subtracted from the logit of a token that the answer holds"),
      add("--frequency-penalty", sampling.frequency_penalty, "The same, for each time that it does"),
      add_repeated(command, "--logit-bias", "ID=BIAS", parse_token_bias, sampling.logit_bias, "Add to a token's logit"),
      add("--min-tokens", sampling.min_tokens, "The shortest answer that the model may end"),
      add("--no-repeat-ngram-size", sampling.no_repeat_ngram_size, "No run of this many tokens may repeat"),
      add("--ban", sampling.banned_words, "Never write this word; may be repeated")->allow_extra_args(false),
      add_repeated(command, "--ban-tokens", "ID,ID,...", parse_token_list, sampling.banned_sequences,
                   "Never write these tokens in a row"),
      command.add_flag_callback(
          "--watermark", [&watermark] { watermark = watermark.value_or(Watermark()); },
          "Mark the text for `bolide detect`"),
      add_field<std::uint64_t>(command, "--watermark-key", watermark, &Watermark::key,
                               "Mark it with this secret number"),
      add_field<float>(command, "--watermark-gamma", watermark, &Watermark::gamma,
                       "The share of favoured tokens; by default 0.5"),
      add_field<float>(command, "--watermark-delta", watermark, &Watermark::delta,
                       "Added to their logits; by default 2"),
  };
  for (CLI::Option* flag : flags) flag->group("Sampling");
  return flags;
}

void add_format_options(CLI::App& command, std::optional<OutputFormat>& format) {
  using Kind = OutputFormat::Kind;
  const auto of_kind = [&format](Kind kind) -> OutputFormat& {
    (format ? *format : format.emplace()).kind = kind;
    return *format;
  };
  const auto add_file = [&](const char* name, Kind kind, const char* description) {
    const auto read = [=](const std::string& path) { of_kind(kind).source = read_text_file(path); };
    return command.add_option_function<std::string>(name, read, description)->type_name("FILE");
  };
  const auto set_regex = [=](const std::string& regex) { of_kind(Kind::regex).source = regex; };
  const auto set_choices = [=](const std::vector<std::string>& choices) { of_kind(Kind::choice).choices = choices; };
  const std::vector<CLI::Option*> kinds = {
      command.add_flag_callback(
          "--json-object", [=] { of_kind(Kind::json); }, "Answer with a JSON object"),
      add_file("--json-schema", Kind::json_schema, "Answer with JSON that follows this schema"),
      command.add_option_function<std::string>("--regex", set_regex, "Answer with a match of this expression"),
      command
          .add_option_function<std::vector<std::string>>("--choice", set_choices, "An allowed answer; may be repeated")
          ->allow_extra_args(false),
      add_file("--grammar", Kind::ebnf, "Answer by this EBNF grammar"),
  };
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    kinds[i]->group("Structured output");
    for (std::size_t j = 0; j < i; ++j) kinds[i]->excludes(kinds[j]);
  }
  // Callbacks run in the order of their flags' definitions.
  const auto set_after = [&format](const std::string& marker) {
    if (!format) throw CLI::RequiresError("--format-after", "a format, such as --json-schema");
    format->after = marker;
  };
  command.add_option_function<std::string>("--format-after", set_after, "Leave the answer free up to this text")
      ->group("Structured output");
}

// The engine checks their values. Returns the flag that turns the search on.
CLI::Option* add_beam_options(CLI::App& command, BeamSearch& beams) {
  const auto set_stopping = [&beams](const std::string& mode) {
    using enum BeamSearch::Stopping;
    beams.stopping = mode == "true" ? at_once : mode == "never" ? when_unable_to_improve : when_unlikely_to_improve;
  };
  const std::vector<CLI::Option*> flags = {
      command.add_option("--num-beams", beams.width, "Search with this many beams instead of sampling"),
      command.add_option("--length-penalty", beams.length_penalty, "A score is divided by the length to this power"),
      command.add_option_function<std::string>("--early-stopping", set_stopping, "As in transformers")
          ->check(CLI::IsMember({"true", "false", "never"})),
      command.add_option("--beam-diversity", beams.diversity, "Favours the continuations of the lower beams")};
  for (CLI::Option* flag : flags) flag->group("Beam search");
  return flags.front();
}

void add_talk_options(CLI::App& command, TalkOptions& talk, const std::string& default_length) {
  Request& settings = talk.settings;
  add_text(command, "--system", talk.system, "A system message");
  command.add_option("--max-tokens", settings.max_tokens, "The longest answer; by default " + default_length)
      ->check(at_least(1));
  command.add_option("--temperature", settings.sampling.temperature, "0 is greedy; by default the checkpoint's")
      ->check(at_least(0));
  command.add_option("--seed", settings.sampling.seed, "Makes sampling repeatable");
  command.add_option("--time-limit", settings.time_limit, "End the answer after this many seconds");
  command.add_option("--stop", settings.stop, "End the answer before this text; may be repeated")
      ->allow_extra_args(false);
  command.add_option("--adapter", settings.adapter, "Which --lora to answer with, if there are several");
  add_repeated(command, "--stop-tokens", "ID,ID,...", parse_token_list, settings.stop_sequences,
               "End the answer before these tokens");
  add_sampling_options(command, settings.sampling);
  command.add_option("--best-of", settings.best_of, "Sample this many answers, and keep the likeliest");
  add_beam_options(command, settings.beams);
  add_format_options(command, settings.format);
  add_engine_options(command, talk.engine, Use::talk, false);
}

// Each of these adds a command whose callback leaves the exit status in `status`.

void add_generate(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("generate", "Answer one prompt");
  const auto options = std::make_shared<GenerateOptions>();
  add_text(command, "-p,--prompt", options->prompt, "The prompt; by default standard input");
  CLI::Option* raw = command.add_flag("--raw", options->raw, "Continue the prompt as it is, without the chat template");
  add_talk_options(command, options->talk, std::to_string(kDefaultMaxTokens));
  command.add_option("-n,--answers", options->talk.settings.n, "How many samples or beams to print");
  raw->excludes("--system");
  Request& settings = options->talk.settings;
  CLI::Option* logprobs = command.add_option("--logprobs", settings.logprobs,
                                             "Print a line for each token, with this many of the likeliest");
  command.add_flag("--echo", settings.echo, "The same for the prompt's tokens")->needs(logprobs);
  command.callback([options, &status] {
    check_values(options->talk.engine, options->talk.settings);
    status = run_generate(*options);
  });
}

void add_chat(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("chat", "Hold a conversation, a line for each message");
  const auto options = std::make_shared<TalkOptions>();
  add_talk_options(command, *options, "the room left in the context");
  command.callback([options, &status] {
    check_values(options->engine, options->settings);
    status = run_chat(*options);
  });
}

// They are hidden, since the launcher's users know them and others do not need them.
void add_launcher_flags(CLI::App& command) {
  using enum LauncherFlag::Form;
  for (const LauncherFlag& flag : launcher_flags()) {
    if (flag.name == flag.ours || flag.form == variable_only) continue;
    const std::string names = fmt::format("{},{}", flag.name, flag.letter);
    (flag.form == toggle || flag.form == toggle_only ? command.add_flag(names) : command.add_option(names))->group("");
  }
  command.footer("The flags and environment variables of TGI's launcher are accepted too.");
}

// Returns the notices.
std::vector<std::string> apply_launcher_flags(CLI::App& command) {
  Launch launch = read_launcher([&](std::string_view name) -> std::optional<std::string> {
    const CLI::Option* flag = command.get_option_no_throw(std::string(name));
    return flag && flag->count() > 0 ? std::optional(flag->results().back()) : std::nullopt;
  });
  for (const LauncherSetting& setting : launch.settings) {
    CLI::Option* flag = command.get_option(setting.flag);
    flag->clear();
    try {
      flag->add_result(setting.values)->run_callback();
    } catch (const CLI::ParseError& error) {
      throw CLI::ValidationError(setting.source, error.what());
    }
  }
  return std::move(launch.notices);
}

void add_serve(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("serve", "Serve OpenAI's, Anthropic's and TGI's APIs over HTTP");
  const auto options = std::make_shared<ServeOptions>();
  server::HttpOptions& http = options->http;
  server::DeploymentOptions& deployment = options->deployment;
  server::RequestLimits& limits = deployment.limits;
  const auto add = [&](const char* name, auto& value, const char* description) {
    return command.add_option(name, value, description)->capture_default_str();
  };
  const auto add_list = [&](const char* name, std::vector<std::string>& values, const std::string& description) {
    return command.add_option(name, values, description + "; may be repeated")->allow_extra_args(false);
  };
  const auto add_limit = [&](const char* name, auto& value, const char* description, double least) {
    return add(name, value, description)->check(at_least(least))->group("Limits");
  };
  const auto add_time = [&](const char* name, double& seconds, const char* description) {
    return add(name, seconds, description)->check(between(0, 86400))->group("Limits");
  };
  add("--host", http.host, "The address to listen on");
  add("-p,--port", http.port, "0 picks a free port");
  add("--served-model-name", options->name, "The name that clients see; by default MODEL");
  add_list("--model", options->other_models, "Another model to serve, as MODEL or NAME=MODEL");
  add_list("--api-key", deployment.api_keys, "A key that callers need, with a prefix cache of its own");
  add_list("--admin-key", deployment.admin_keys, "A key that may load and unload adapters");
  add_list("--cors-allow-origin", http.allowed_origins, "Let pages of this origin call")->delimiter(',');
  command.add_flag("--json-logs", options->json_logs, "Log a JSON object a line");
  add("--otlp-endpoint", options->tracer.endpoint, "Send traces here: over HTTP if it ends in /v1/traces, else gRPC");
  add("--otlp-service-name", options->tracer.service_name, "The name in traces");
  add("--watermark-gamma", limits.watermark_gamma, "A watermark's green share")->check(between(0.001, 0.999));
  add("--watermark-delta", limits.watermark_delta, "What a watermark adds to green logits")->check(between(0, 1000));
  command.add_option_function<std::string>(
      "--huggingface-hub-cache", [](const std::string& folder) { setenv("HF_HUB_CACHE", folder.c_str(), 1); },
      "As HF_HUB_CACHE");

  add_limit("--max-concurrent-requests", limits.max_concurrent_requests, "Open for each model; more get 429", 1);
  add_limit("--max-input-tokens", limits.max_input_tokens, "The longest prompt", 1);
  add_limit("--max-best-of", limits.max_best_of, "The largest best_of", 1);
  add_limit("--max-stop-sequences", limits.max_stop_sequences, "Stop strings in one request", 0);
  add_limit("--max-top-n-tokens", limits.max_top_n_tokens, "Alternatives for each token", 0);
  add_limit("--max-client-batch-size", limits.max_client_batch_size, "Prompts in one request", 1);
  add_limit("--max-body-bytes", http.max_body_bytes, "The largest request", 1);
  add_limit("--max-unread-bytes", limits.max_unread_bytes, "The most output held for one request", 1);
  command.add_flag("--disable-grammar-support", limits.refuses_grammars, "Refuse structured output")->group("Limits");
  add_time("--client-timeout", http.client_timeout_seconds,
           "Seconds that a client may take to send, or go without reading")
      ->check(at_least(0.001));
  add_time("--keep-alive", http.keep_alive_seconds, "Seconds that a stream may be silent")->check(at_least(0.2));
  add_time("--drain-timeout", http.drain_timeout_seconds, "Seconds that open requests get after SIGTERM");
  add_time("--stall-timeout", deployment.stall_timeout_seconds, "Seconds without a step before /live fails")
      ->check(at_least(0.2));
  add_engine_options(command, options->engine, Use::host, false);
  add_launcher_flags(command);
  command.callback([options, &command, &status] {
    options->notices = apply_launcher_flags(command);
    check_values(options->engine);
    status = run_serve(*options);
  });
}

void add_inspect(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("inspect", "Tell whether a model can be served, and in what memory");
  const auto options = std::make_shared<InspectOptions>();
  command.add_flag("--json", options->json, "Print JSON");
  add_engine_options(command, options->engine, Use::host, true);
  command.callback([options, &status] {
    check_values(options->engine);
    status = run_inspect(*options);
  });
}

CLI::Option* add_replay_options(CLI::App& command, ReplayOptions& replay) {
  CLI::Option* trace = command.add_option("--trace", replay.file, "Replay this file of Mooncake's JSON lines");
  for (const char* name : {"--input-len", "--output-len", "--concurrency"}) trace->excludes(name);
  const auto add = [&](const char* name, auto& value, const char* description, double least) {
    return command.add_option(name, value, description)->check(at_least(least));
  };
  for (CLI::Option* flag : {
           add("--rate", replay.rates, "Mean requests a second, or several with commas; by default the trace's", 1e-6)
               ->delimiter(',')
               ->allow_extra_args(false),
           add("--first-token-limit", replay.first_token_limit_ms, "In milliseconds", 0.01)->capture_default_str(),
           add("--between-tokens-limit", replay.between_tokens_limit_ms, "In milliseconds", 0.01)
               ->capture_default_str(),
           add("--block-tokens", replay.block_tokens, "Tokens that a hash id stands for", 1)->capture_default_str(),
           add_text(command, "--svg", replay.svg_file, "Draw latency against throughput in this file"),
       }) {
    flag->needs(trace)->group("Trace");
  }
  return trace->group("Trace");
}

void add_bench(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("bench", "Time a workload, a recorded trace or single steps");
  const auto options = std::make_shared<BenchOptions>();
  Workload& workload = options->workload.emplace();
  const auto add = [&](const char* name, auto& value, const char* description, double least) {
    return command.add_option(name, value, description)
        ->capture_default_str()
        ->check(at_least(least))
        ->group("Workload");
  };
  const std::vector<CLI::Option*> workload_flags = {
      add("--input-len", workload.input_length, "Tokens in each prompt", 1),
      add("--output-len", workload.output_length, "Tokens in each answer", 1),
      add("--requests", workload.requests, "Requests in all; with --trace, its first so many, and by default all", 1),
      add("--concurrency", workload.concurrency, "Requests open at a time; by default all", 1),
      add("--seed", workload.drawing.seed, "Seeds the prompts", 0),
      add("--vocabulary", workload.drawing.vocabulary, "Draw ids below this; by default the model's, or 256 with --url",
          2),
  };
  add("--temperature", workload.drawing.temperature, "0 is greedy", 0);
  const CLI::Option* trace = add_replay_options(command, options->replay.emplace());
  const CLI::Option* requests = command.get_option("--requests");
  command.add_flag("--json", options->json, "Print JSON");
  CLI::Option* url =
      add_text(command, "--url", options->url, "Time this OpenAI-style server; MODEL is its model's name");
  command.add_option("--api-key", options->api_key, "The server's key")->needs(url);
  command
      .add_option("--step", options->steps,
                  "Time one step, kernel by kernel: decode=STREAMSxCONTEXT, prompt=COUNTxLENGTH or both with a comma; "
                  "may be repeated")
      ->allow_extra_args(false)
      ->excludes(url);
  for (CLI::Option* flag : add_sampling_options(command, options->sampling)) flag->excludes(url);
  const CLI::Option* beams =
      add_beam_options(command, options->beams)->excludes(url)->excludes("--step")->excludes("--temperature");
  const std::vector<CLI::Option*> engine_flags = add_engine_options(command, options->engine, Use::host, true);

  command.callback([=, &status] {
    const auto given = [](const CLI::Option* flag) { return flag->count() > 0; };
    if (const auto flag = std::ranges::find_if(engine_flags, given); options->url && flag != engine_flags.end()) {
      throw CLI::ExcludesError("--url", (*flag)->get_name());
    }
    if (!options->engine.adapters.empty()) {
      throw CLI::ValidationError("--lora", "bench times adapters only with --step ...,lora=COUNTxRANK");
    }
    if (given(beams)) options->workload->drawing.temperature = 0;
    options->sampling.temperature = options->workload->drawing.temperature;
    options->replay->drawing = options->workload->drawing;
    if (given(requests)) options->replay->requests = options->workload->requests;
    if (!given(trace)) options->replay.reset();
    if (given(trace) || (!options->steps.empty() && std::ranges::none_of(workload_flags, given))) {
      options->workload.reset();
    }
    check_values(options->engine, {.sampling = options->sampling}, options->steps);
    status = run_bench(*options);
  });
}

std::vector<CLI::Option*> add_corpus_options(CLI::App& command, Corpus& corpus, const std::string& default_windows) {
  return {command.add_option("--context", corpus.context, "Tokens in a window of the text")
              ->capture_default_str()
              ->check(at_least(2)),
          command.add_option("--max-windows", corpus.max_windows, "Windows to use; by default " + default_windows)
              ->check(at_least(1))};
}

void add_quantize(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("quantize", "Write a quantized copy of a model");
  const auto parsed = std::make_shared<QuantizeCommand>();
  QuantizeOptions& options = parsed->options;
  command.add_option("--format", options.format, "fp8, smoothquant, awq, or int4: plain rounding")->required();
  command.add_option("--output", options.output, "A folder that does not exist yet")->required();
  CLI::Option* text = add_text(command, "--calibration", parsed->calibration_file,
                               "A text file; smoothquant and awq need it, and it gives fp8 static activation scales");
  const std::string default_windows = fmt::format("{}, from all over the text", kDefaultCalibrationWindows);
  for (CLI::Option* flag : add_corpus_options(command, parsed->calibration, default_windows)) flag->needs(text);
  command.add_option("--max-shard-bytes", options.max_shard_bytes, "The largest file of tensors")
      ->capture_default_str()
      ->check(at_least(1));
  for (CLI::Option* flag : add_engine_options(command, options.engine, Use::talk, true)) {
    constexpr std::string_view kApplicable[] = {"--revision", "--device", "--dtype", "--threads"};
    if (std::ranges::count(kApplicable, flag->get_name()) == 0) command.remove_option(flag);
  }
  command.callback([parsed, &status] {
    check_values(parsed->options.engine);
    status = run_quantize(*parsed);
  });
}

void add_perplexity(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("perplexity", "Measure how well a model predicts a text");
  const auto parsed = std::make_shared<PerplexityCommand>();
  PerplexityOptions& options = parsed->options;
  add_engine_options(command, options.engine, Use::talk, true);
  command.add_option("TEXT", parsed->text_file, "A text file")->required();
  add_text(command, "--against", options.against, "Compare with this model, to which the engine flags do not apply");
  add_corpus_options(command, options.corpus, "all");
  command.add_flag("--json", parsed->json, "Print JSON");
  command.callback([parsed, &status] {
    check_values(parsed->options.engine);
    status = run_perplexity(*parsed);
  });
}

void add_detect(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("detect", "Tell whether a text carries a watermark");
  const auto parsed = std::make_shared<DetectCommand>();
  for (CLI::Option* flag : add_engine_options(command, parsed->engine, Use::talk, true)) {
    if (flag->get_name() != "--revision") command.remove_option(flag);
  }
  add_text(command, "TEXT", parsed->text_file, "A text file; by default standard input");
  command.add_option("--watermark-key", parsed->watermark.key, "As when the text was made")->capture_default_str();
  command.add_option("--watermark-gamma", parsed->watermark.gamma, "As when the text was made")->capture_default_str();
  command.add_flag("--json", parsed->json, "Print JSON");
  command.callback([parsed, &status] {
    check_values(parsed->engine, {.sampling = {.watermark = parsed->watermark}});
    status = run_detect(*parsed);
  });
}

// The usual soft limit of 1,024 would cap the streams of a server, or of a benchmark's client.
void raise_open_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

int parse_and_run(int count, char** arguments) {
  CLI::App app("Bolide runs language models from Hugging Face checkpoints.", "bolide");
  app.set_version_flag("--version", "bolide " BOLIDE_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(36);
  int status = kMisused;
  for (const auto add :
       {add_generate, add_chat, add_serve, add_bench, add_inspect, add_quantize, add_perplexity, add_detect}) {
    add(app, status);
  }
  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    note(fmt::format("error: {} (see --help)", error.what()));
    return kMisused;
  }
  if (app.get_subcommands().empty()) std::cerr << app.help();
  return status;
}

}  // namespace

int run_program(int count, char** arguments) {
  try {
    raise_open_file_limit();
    return parse_and_run(count, arguments);
  } catch (const std::exception& error) {
    note(fmt::format("error: {}", error.what()));
    return kFailed;
  }
}

}  // namespace bolide::cli
