#include "cli/launcher.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "core/error.h"

namespace bolide::cli {
namespace {

using Form = LauncherFlag::Form;
using Values = std::vector<std::string>;

Values split_at_commas(const std::string& list) {
  Values items;
  for (std::size_t start = 0, end = 0; (start = list.find_first_not_of(", ", end)) != list.npos;) {
    end = std::min(list.find(',', start), list.size());
    items.push_back(list.substr(start, list.find_last_not_of(' ', end - 1) + 1 - start));
  }
  return items;
}

Values translate_quantize(const std::string& method) {
  if (method == "awq" || method == "gptq" || method == "marlin" || method == "compressed-tensors") return {"none"};
  if (method == "eetq" || method == "exl2" || method.starts_with("bitsandbytes")) {
    fail(ErrorCode::unsupported, "{} is not supported: fp8, int8 and int4 also quantize a model as it loads", method);
  }
  return {method};
}

Values translate_cache_dtype(const std::string& dtype) {
  if (dtype == "fp8_e5m2") fail(ErrorCode::unsupported, "fp8_e5m2 is not supported: use fp8_e4m3fn");
  return {dtype == "fp8_e4m3fn" ? "fp8" : dtype};
}

// An adapter without a name of its own is known by its Hub id.
Values translate_adapters(const std::string& list) {
  Values adapters = split_at_commas(list);
  for (std::string& adapter : adapters) {
    if (adapter.find('=') != adapter.npos) continue;
    if (adapter.find('@') != adapter.npos) {
      fail(ErrorCode::unsupported, "an adapter's revision is not supported: download it, and give NAME=FOLDER");
    }
    adapter += "=" + adapter;
  }
  return adapters;
}

Values translate_prefix_caching(const std::string& value) {
  return value == "1" || value == "true" ? Values() : Values{"true"};
}

Values refuse_rope(const std::string&) {
  fail(ErrorCode::unsupported, "it would change the output: set rope_scaling in the model's config.json instead");
}

Values refuse_other_files(const std::string&) {
  fail(ErrorCode::unsupported, "it would change the output: put the files into one folder, and give that as the model");
}

constexpr std::string_view kOneDevice = "a model runs on one device";
constexpr std::string_view kOwnScheduler = "steps are sized by --step-budget-ms and --max-step-tokens";
constexpr std::string_view kNoTunnel = "no tunnel is opened";

constexpr LauncherFlag same(std::string_view name) { return {.name = name, .ours = name}; }

constexpr LauncherFlag kLauncherFlags[] = {
    {"--model-id", "MODEL"},
    same("--revision"),
    same("--dtype"),
    {"--quantize", "--quantize", "a checkpoint's quantization is read from its files", Form::value, translate_quantize},
    {.name = "--kv-cache-dtype", .ours = "--kv-cache-dtype", .translate = translate_cache_dtype},
    {.name = "--lora-adapters", .ours = "--lora", .translate = translate_adapters},
    {"--max-total-tokens", "--max-context"},
    {"--max-batch-total-tokens", "--kv-cache-tokens"},
    {"--max-batch-size", "--max-sequences"},
    {"--cuda-memory-fraction", "--memory-fraction"},
    {"--prefix-caching", "--no-prefix-cache", "", Form::variable_only, translate_prefix_caching},
    same("--max-concurrent-requests"),
    same("--max-input-tokens"),
    {"--max-input-length", "--max-input-tokens"},
    same("--max-best-of"),
    same("--max-stop-sequences"),
    same("--max-top-n-tokens"),
    same("--max-client-batch-size"),
    same("--watermark-gamma"),
    same("--watermark-delta"),
    {"--disable-grammar-support", "--disable-grammar-support", "", Form::toggle},
    {"--payload-limit", "--max-body-bytes"},
    // Shells and containers set HOSTNAME by themselves.
    {"--hostname", "--host", "", Form::flag_only},
    same("--port"),
    same("--api-key"),
    same("--admin-key"),
    same("--cors-allow-origin"),
    {"--json-output", "--json-logs", "", Form::toggle},
    same("--otlp-endpoint"),
    same("--otlp-service-name"),
    {.name = "--graceful-termination-timeout", .ours = "--drain-timeout", .letter = "-g"},

    {.name = "--rope-scaling", .translate = refuse_rope},
    {.name = "--rope-factor", .translate = refuse_rope},
    {.name = "--tokenizer-config-path", .translate = refuse_other_files},
    {.name = "--weights-cache-override", .translate = refuse_other_files},

    {"--sharded", "", kOneDevice},
    {"--num-shard", "", kOneDevice},
    {"--shard-uds-path", "", kOneDevice},
    {"--master-addr", "", kOneDevice},
    {"--master-port", "", kOneDevice},
    {"--max-batch-prefill-tokens", "", kOwnScheduler},
    {"--waiting-served-ratio", "", kOwnScheduler},
    {"--max-waiting-tokens", "", kOwnScheduler},
    {"--speculate", "", "tokens are not speculated"},
    {"--cuda-graphs", "", "graphs are recorded as they are needed"},
    {"--disable-custom-kernels", "", "there is one set of kernels", Form::toggle},
    {"--trust-remote-code", "", "code from a repository is never run", Form::toggle},
    {"--enable-prefill-logprobs", "", "a prompt's log-probabilities are always available", Form::toggle},
    {"--validation-workers", "", "the number of workers is fixed"},
    {"--prometheus-port", "", "the metrics are at /metrics on the main port"},
    {"--usage-stats", "", "no usage statistics are collected"},
    {"--ngrok", "", kNoTunnel, Form::toggle},
    {"--ngrok-authtoken", "", kNoTunnel},
    {"--ngrok-edge", "", kNoTunnel},
    {.name = "--env", .notice = "`bolide inspect` describes the machine", .form = Form::toggle_only, .letter = "-e"},
};

std::string variable_of(const LauncherFlag& flag) {
  std::string name(flag.name.substr(2));
  for (char& letter : name) letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return name;
}

std::optional<std::string> read_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

Values values_of(const LauncherFlag& flag, const std::string& source, const std::string& value) {
  try {
    return flag.translate ? flag.translate(value) : flag.ours.empty() ? Values() : Values{value};
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", source, error.what());
  }
}

}  // namespace

std::span<const LauncherFlag> launcher_flags() { return kLauncherFlags; }

Launch read_launcher(const std::function<std::optional<std::string>(std::string_view flag)>& given) {
  Launch launch;
  const auto take = [&](const LauncherFlag& flag, const std::string& source, const std::string& value) {
    Values values = values_of(flag, source, value);
    if (!flag.notice.empty() && values != Values{value}) {
      launch.notices.push_back(fmt::format("{} has no effect: {}", source, flag.notice));
    } else if (source != flag.name && !values.empty()) {
      launch.notices.push_back(fmt::format("{} sets {}", source, flag.ours));
    }
    if (!values.empty()) launch.settings.push_back({source, std::string(flag.ours), std::move(values)});
  };
  const auto is_set = [&](std::string_view ours) {
    return !ours.empty() && (given(ours) || std::ranges::count(launch.settings, ours, &LauncherSetting::flag) > 0);
  };

  for (const LauncherFlag& flag : kLauncherFlags) {
    const auto value = given(flag.name);
    if (!value || (flag.name == flag.ours && !flag.translate)) continue;
    if (flag.name != flag.ours && is_set(flag.ours)) {
      fail(ErrorCode::invalid_argument, "{} means {}, so give only one of them", flag.name, flag.ours);
    }
    take(flag, std::string(flag.name), *value);
  }
  if (const auto host = read_variable("HOSTNAME"); (host == "0.0.0.0" || host == "::") && !is_set("--host")) {
    launch.notices.emplace_back("HOSTNAME has no effect: only --host or --hostname opens the server to the network");
  }
  for (const LauncherFlag& flag : kLauncherFlags) {
    if (flag.form == Form::flag_only || flag.form == Form::toggle_only || given(flag.name) || is_set(flag.ours))
      continue;
    const std::string variable = variable_of(flag);
    if (const auto value = read_variable(variable); value && !(flag.form == Form::toggle && value == "false")) {
      take(flag, variable, *value);
    }
  }
  return launch;
}

}  // namespace bolide::cli
