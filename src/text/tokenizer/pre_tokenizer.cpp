#include "text/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "text/tokenizer/oniguruma.h"
#include "text/tokenizer/regex.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {
namespace {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
// All of ASCII's symbols count.
constexpr std::string_view kPunctuationClass = R"(!-/:-@\[-`{-~\p{P})";

// What becomes of a delimiter.
enum class Delimiters { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Delimiters read_delimiters(const Node& behavior) {
  const std::string_view name = behavior.string_or("Isolated");
  if (name == "Removed") return Delimiters::removed;
  if (name == "Isolated") return Delimiters::isolated;
  if (name == "MergedWithPrevious") return Delimiters::merged_with_previous;
  if (name == "MergedWithNext") return Delimiters::merged_with_next;
  if (name == "Contiguous") return Delimiters::contiguous;
  fail(ErrorCode::unsupported, "the split behavior \"{:.60}\" is not supported", name);
}

struct PatternSplit {
  Regex pattern;
  Delimiters delimiters = Delimiters::isolated;
  bool inverted = false;  // The delimiters are what the pattern does not match.

  void operator()(Words& words) const {
    words.next_list.clear();
    for (const std::string_view word : words.list) {
      pattern.find_all(word, words.matches);
      cut(word, words.matches, words.next_list);
    }
    std::erase_if(words.next_list, [](std::string_view word) { return word.empty(); });
    if (!words.next_list.empty() && words.next_list[0].data() != words.list[0].data()) words.starts_input = false;
    words.list.swap(words.next_list);
  }

  void cut(std::string_view word, const std::vector<ByteRange>& matches, std::vector<std::string_view>& out) const {
    const std::size_t first = out.size();
    std::size_t position = 0;
    bool after_delimiter = false;
    const auto take = [&](std::size_t end, bool is_delimiter) {
      if (joins(after_delimiter, is_delimiter) && out.size() > first) {
        out.back() = {out.back().data(), word.data() + end};
      } else if (!is_delimiter || delimiters != Delimiters::removed) {
        out.emplace_back(word.data() + position, end - position);
      }
      position = end;
      after_delimiter = is_delimiter;
    };
    for (const ByteRange match : matches) {
      if (match.begin > position) take(match.begin, inverted);
      take(match.end, !inverted);
    }
    if (position < word.size()) take(word.size(), inverted);
  }

  bool joins(bool after_delimiter, bool is_delimiter) const {
    switch (delimiters) {
      case Delimiters::merged_with_previous: return is_delimiter && !after_delimiter;
      case Delimiters::merged_with_next: return after_delimiter && !is_delimiter;
      case Delimiters::contiguous: return is_delimiter == after_delimiter;
      default: return false;
    }
  }
};

PatternSplit keep_only(std::string_view pattern) { return {Regex(pattern), Delimiters::removed, true}; }

// write(word, is_first_of_input, out) returns the end of what it wrote: at most `growth` times the word's size plus
// one.
template <class Write>
std::function<void(Words&)> respell(std::size_t growth, Write write) {
  return [=](Words& words) {
    std::size_t size = words.list.size();
    for (const std::string_view word : words.list) size += word.size();
    words.next_storage.resize(std::max(words.next_storage.size(), growth * size));
    char* out = words.next_storage.data();
    bool is_first = words.starts_input;
    for (std::string_view& word : words.list) {
      char* const end = write(word, std::exchange(is_first, false), out);
      word = {std::exchange(out, end), end};
    }
    words.storage.swap(words.next_storage);
  };
}

char* write_with_space(std::string_view word, bool, char* out) {
  if (word[0] != ' ') *out++ = ' ';
  return std::ranges::copy(word, out).out;
}

std::function<void(Words&)> mark_spaces(const Metaspace& settings) {
  return respell(settings.marker.size(), [settings](std::string_view word, bool is_first, char* out) {
    const bool prepends =
        settings.prepend == Metaspace::Prepend::always || (settings.prepend == Metaspace::Prepend::first && is_first);
    if (prepends && word[0] != ' ' && !word.starts_with(settings.marker)) {
      out = std::ranges::copy(settings.marker, out).out;
    }
    for (const char byte : word) {
      if (byte == ' ') {
        out = std::ranges::copy(settings.marker, out).out;
      } else {
        *out++ = byte;
      }
    }
    return out;
  });
}

// After a split at white space the words are many and tiny, and starting a regex for each would cost the most.
std::function<void(Words&)> split_before(const std::string& marker) {
  return [marker](Words& words) {
    words.next_list.clear();
    for (std::string_view word : words.list) {
      while (!word.empty()) {
        words.next_list.push_back(word.substr(0, word.find(marker, 1)));
        word.remove_prefix(words.next_list.back().size());
      }
    }
    words.list.swap(words.next_list);
  };
}

}  // namespace

Metaspace::Metaspace(const Node& stage) : marker(stage["replacement"].character()) {
  const Node scheme = stage["prepend_scheme"];
  const std::string_view name = stage["add_prefix_space"].flag_or(true) ? scheme.string_or("always") : "never";
  if (name != "always" && name != "first" && name != "never") scheme.refuse("always, first or never");
  prepend = name == "always" ? Prepend::always : name == "first" ? Prepend::first : Prepend::never;
}

PreTokenizer::PreTokenizer(const Node& pre_tokenizer) {
  pre_tokenizer.for_each_stage("pretokenizers",
                               [&](std::string_view type, const Node& stage) { read_stage(type, stage); });
}

void PreTokenizer::read_stage(std::string_view type, const Node& stage) {
  const auto add_split = [&](PatternSplit split) {
    keeps_all_text_ &= split.delimiters != Delimiters::removed;
    stages_.emplace_back(std::move(split));
  };
  if (type == "ByteLevel") {
    if (is_byte_level_) fail(ErrorCode::unsupported, "more than one ByteLevel pre-tokenizer is not supported");
    if (stage["add_prefix_space"].flag_or(true)) stages_.push_back(respell(1, write_with_space));
    if (stage["use_regex"].flag_or(true)) add_split({Regex(translate_oniguruma(kGpt2Pattern))});
    stages_.push_back(
        respell(2, [](std::string_view word, bool, char* out) { return spell_in_byte_alphabet(word, out); }));
    is_byte_level_ = true;
  } else if (type == "Metaspace") {
    const Metaspace settings(stage);
    stages_.push_back(mark_spaces(settings));
    if (stage["split"].flag_or(true)) stages_.push_back(split_before(settings.marker));
  } else if (type == "Split") {
    add_split({Regex::read(stage["pattern"]), read_delimiters(stage["behavior"]), stage["invert"].flag_or(false)});
  } else if (type == "Digits") {
    add_split({Regex(stage["individual_digits"].flag_or(false) ? R"(\p{N})" : R"(\p{N}+)")});
  } else if (type == "Punctuation") {
    add_split({Regex(fmt::format("[{}]", kPunctuationClass)), read_delimiters(stage["behavior"])});
  } else if (type == "BertPreTokenizer") {
    add_split(keep_only(fmt::format(R"([^{}\p{{White_Space}}]+|\P{{White_Space}})", kPunctuationClass)));
  } else if (type == "Whitespace") {
    add_split(
        keep_only(fmt::format(R"([{0}\p{{Join_Control}}]+|[^{0}\p{{Join_Control}}\p{{White_Space}}]+)", kWordClass)));
  } else if (type == "WhitespaceSplit") {
    add_split(keep_only(R"(\P{White_Space}+)"));
  } else if (type == "CharDelimiterSplit") {
    add_split({Regex::literal(stage["delimiter"].character()), Delimiters::removed});
  } else if (type == "FixedLength") {
    add_split({Regex(fmt::format("(?s).{{1,{}}}", stage["length"].integer()))});
  } else {
    fail(ErrorCode::unsupported, "the pre-tokenizer \"{:.60}\" is not supported", type);
  }
}

void PreTokenizer::split(std::string_view text, bool starts_input, Words& words) const {
  words.list.assign(text.empty() ? 0 : 1, text);
  words.starts_input = starts_input;
  for (const auto& stage : stages_) stage(words);
}

}  // namespace bolide::tokenization
