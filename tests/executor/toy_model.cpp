#include "executor/toy_model.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <utility>

#include "core/error.h"
#include "ops/rows.h"

namespace bolide::toy {
namespace {

constexpr std::uint64_t kSpoiled = 0;

std::uint64_t mix(std::uint64_t state, std::uint64_t value) {
  const std::uint64_t product = (state + value + 1) * 0x9e3779b97f4a7c15;
  return product ^ product >> 29;
}

std::uint64_t hash_of(std::span<const Token> tokens) {
  std::uint64_t hash = 0;
  for (std::size_t position = 0; position < tokens.size(); ++position) {
    hash = mix(hash, mix(position << 16, tokens[position]));
  }
  return hash;
}

float score_from(std::uint64_t hash) { return -static_cast<float>(hash >> 44); }

Token token_from(std::uint64_t hash, std::uint64_t seed, std::size_t position) {
  return static_cast<Token>(mix(mix(hash, seed), position) % kVocabulary);
}

class LazyDevice final : public Device {
 public:
  void enqueue(std::function<void()> work) { queue_.push_back(std::move(work)); }
  std::size_t end() const { return done_ + queue_.size(); }
  void run_to(std::size_t place) {
    for (; done_ < place; ++done_, queue_.pop_front()) queue_.front()();
  }

  const Target& target() const override { return target_; }
  DeviceInfo info() const override { return {}; }
  Ceilings ceilings(DType) override { return {}; }
  bool is_asynchronous() const override { return true; }
  Buffer allocate(std::int64_t bytes) override { return {new std::byte[bytes](), std::default_delete<std::byte[]>()}; }
  Buffer allocate_staging(std::int64_t bytes) override {
    if (bytes > most_staged_bytes) fail(ErrorCode::out_of_memory, "no room for {} bytes", bytes);
    return allocate(bytes);
  }
  void load(std::span<const PlacedConstant>, std::byte*) override {}
  void copy(void* target, const void* source, std::int64_t bytes) override {
    enqueue([=, this] { std::memcpy(target, source, std::min(bytes, most_copied_bytes)); });
  }
  void upload(void* target, const void* source, std::int64_t bytes) override { std::memcpy(target, source, bytes); }
  std::unique_ptr<Event> make_event(bool) override { return std::make_unique<Mark>(*this); }
  std::unique_ptr<SideQueue> make_side_queue() override { return std::make_unique<LazySideQueue>(*this); }

  std::int64_t most_copied_bytes = INT64_MAX;
  std::int64_t most_staged_bytes = INT64_MAX;

 private:
  struct Mark final : Event {
    explicit Mark(LazyDevice& owner) : device(owner) {}
    void record() override { place = device.end(); }
    void wait() override { device.run_to(place); }
    double seconds_since(const Event&) const override { return 0; }

    LazyDevice& device;
    std::size_t place = 0;
  };

  // Runs a batch only when a step must follow it, or now and then when asked, and its last copy first.
  struct LazySideQueue final : SideQueue {
    explicit LazySideQueue(LazyDevice& owner) : device(owner) {}
    Buffer allocate(std::int64_t bytes) override { return device.allocate(bytes); }
    void start(std::span<const Copy> copies) override {
      batches.emplace_back(device.end(), std::vector(copies.rbegin(), copies.rend()));
    }
    std::int64_t finished() override {
      if (++polls % 3 == 0 && done < std::ssize(batches)) {
        device.run_to(batches[done].first);
        run_to(std::min<std::int64_t>(done + 1, std::ssize(batches)), device.done_);
      }
      return done;
    }
    void wait() noexcept override { device.queue_.clear(); }
    void precede_device(std::int64_t batch) override {
      device.enqueue([this, batch] { run_to(batch, device.done_); });
    }
    void run_to(std::int64_t batch, std::size_t reached) {
      for (; done < batch && batches[done].first <= reached; ++done) {
        for (const Copy& copy : batches[done].second) std::memcpy(copy.target, copy.source, copy.bytes);
      }
    }

    LazyDevice& device;
    std::vector<std::pair<std::size_t, std::vector<Copy>>> batches;
    std::int64_t done = 0, polls = 0;
  };

  Target target_;
  std::deque<std::function<void()>> queue_;
  std::size_t done_ = 0;
};

struct Memory {
  const Step& step;
  std::uint64_t* cache;
  std::int32_t* newest_tokens;
  Chosen* chosen;
  float* logits;
};

void run_span(const Memory& memory, const Span& span, int page_size) {
  const Step& step = memory.step;
  const bool is_spoiled = std::ranges::count(std::span(step.tokens() + span.first_row, span.rows), kPoison) > 0;
  for (int row = span.first_row; row < span.first_row + span.rows; ++row) {
    const ExpandedRow expanded = expand_row(step, row, page_size, memory.newest_tokens);
    memory.cache[expanded.entry] = is_spoiled ? kSpoiled : mix(std::uint64_t(expanded.position) << 16, expanded.token);
  }
  for (int i = 0; i < step.outputs; ++i) {
    const Choice& choice = step.choices()[i];
    if (&step.span_of(choice.row) != &span) continue;
    std::uint64_t hash = 0;
    bool is_finite = true;
    for (int position = 0; position <= span.position + choice.row - span.first_row; ++position) {
      const int page = step.pages()[span.first_page + position / page_size];
      const std::uint64_t entry = memory.cache[page * page_size + position % page_size];
      hash = mix(hash, entry);
      is_finite &= entry != kSpoiled;
    }
    const Token token = choice.given >= 0 ? choice.given : token_from(hash, choice.seed, choice.position);
    memory.chosen[i] = {.token = is_finite ? token : Chosen::kNotFinite, .logprob = score_from(hash)};
    memory.logits[i] = score_from(hash);
    if (choice.slot >= 0) memory.newest_tokens[choice.slot] = token;
  }
}

struct Forward final : Kernel {
  Forward(Model& owner, const Options& settings) : model(owner), options(settings) {}

  void launch(const Call& call) const override {
    step = call.step;
    const Memory memory{*call.step, static_cast<std::uint64_t*>(call.states[0]), call.newest_tokens, call.chosen,
                        static_cast<float*>(call.workspace)};
    static_cast<LazyDevice&>(call.device).enqueue([this, memory] {
      if (model.on_step) model.on_step(memory.step);
      if (!options.computes) return;
      // Last first, so that a span cannot rely on what an earlier one of its step writes.
      for (int i = memory.step.span_count; i-- > 0;) run_span(memory, memory.step.spans()[i], options.page_size);
    });
  }

  Model& model;
  Options options;
  mutable const Step* step = nullptr;
};

// Copies each row's entry from the first state to the second, and compares the two over the row's window.
struct CompareWindow final : Kernel {
  CompareWindow(const Forward& first, const Options& settings) : forward(first), options(settings) {}

  void launch(const Call& call) const override {
    const Step* steps[] = {forward.step, call.step};
    static_cast<LazyDevice&>(call.device).enqueue([this, steps, states = call.states] {
      const auto entry = [&](int state, const Span& span, int position) -> std::uint64_t& {
        const int page = steps[state]->pages()[span.first_page + position / options.page_size];
        return static_cast<std::uint64_t*>(states[state])[page * options.page_size + position % options.page_size];
      };
      const std::span spans(steps[0]->spans(), steps[0]->span_count);
      for (const Span& span : spans) {
        for (int at = span.position; at < span.position + span.rows; ++at) entry(1, span, at) = entry(0, span, at);
      }
      for (const Span& span : spans) {
        for (int at = std::max(span.position + 1 - options.window, 0); at < span.position + span.rows; ++at) {
          if (entry(1, span, at) != entry(0, span, at)) fail(ErrorCode::device, "the window is wrong at {}", at);
        }
      }
    });
  }

  const Forward& forward;
  Options options;
};

struct ApplyMasks final : Kernel {
  void launch(const Call& call) const override {
    static_cast<LazyDevice&>(call.device)
        .enqueue([step = call.step, chosen = call.chosen, newest = call.newest_tokens] {
          for (int i = 0; i < step->outputs; ++i) {
            const Choice& choice = step->choices()[i];
            if (choice.allowed)
              newest[choice.slot] = chosen[i].token = nearest_allowed(chosen[i].token, *choice.allowed);
          }
        });
  }
};

struct Giving final : Op {
  explicit Giving(std::vector<Type> output_types) : types(std::move(output_types)) {}
  std::string name() const override { return "toy"; }
  std::vector<Type> infer(const InputTypes&) const override { return types; }

  std::vector<Type> types;
};

}  // namespace

float score_after(std::span<const Token> tokens) { return score_from(hash_of(tokens)); }

Token token_after(std::span<const Token> tokens, std::uint64_t seed) {
  return token_from(hash_of(tokens), seed, tokens.size());
}

Token nearest_allowed(Token token, std::uint32_t mask) {
  return (token + std::countr_zero(std::rotr(mask, token))) % kVocabulary;
}

Model::Model(const Options& options) {
  // The first node does all the work, since one that has logits is not launched in a step without outputs.
  Program program{.states = {{.shape = {.heads = 1, .kv_heads = 1, .head_size = 1}}},
                  .limits = options.limits,
                  .page_size = options.page_size,
                  .arena_bytes = std::int64_t{sizeof(float)} * options.limits.outputs};
  program.graph.add(Giving({}), {}, "forward");
  program.graph.results = program.graph.add(Giving({{DType::f32, {Symbol::outputs, 1}}}), {}, "logits");
  program.launches.push_back({.kernel = std::make_unique<Forward>(*this, options), .workspace = {Place::arena}});
  program.launches.push_back({.kernel = std::make_unique<ApplyMasks>()});
  program.results = {{Place::arena}};
  if (options.window > 0) {
    StateSpec& state = program.states.emplace_back(StateSpec(program.states.front()));
    state.index = 1;
    state.shape.window = options.window;
    program.graph.add(Expand(options.window), {}, "window");
    const auto& forward = static_cast<const Forward&>(*program.launches.front().kernel);
    program.launches.push_back({.kernel = std::make_unique<CompareWindow>(forward, options)});
  }

  auto device = std::make_unique<LazyDevice>();
  if (!options.computes) device->most_copied_bytes = sizeof(Step);
  runner_ = std::make_unique<Runner>(*device, std::move(program), CachePages{options.pages, options.window_pages});
  device->most_staged_bytes = options.most_logit_bytes;
  device_ = std::move(device);
}

}  // namespace bolide::toy
