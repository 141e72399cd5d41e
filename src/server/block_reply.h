// A reply of one choice as a list of blocks, each of reasoning, of content or of one tool call: the shape of
// Anthropic's messages and of OpenAI's responses. Streamed or not, the blocks are gathered by the same code.
#pragma once

#include "server/generation.h"

namespace bolide::server {

struct Block {
  enum class Kind { reasoning, content, call };

  Kind kind = Kind::content;
  std::string text;  // A call's arguments.
  std::string tool;
  std::string call_id;
  bool incomplete = false;  // The model broke off within it.
};

class BlockReply : public ReplyFormat {
 public:
  void append_events(std::string& events, std::size_t choice, const Output& output) override;
  std::string whole_choice(std::size_t choice, const Output& output) final;

 protected:
  // These are called only for a stream, and concern the last of `blocks()`.
  virtual void open_block(std::string& events) = 0;
  virtual void extend_block(std::string& events, std::string_view text) = 0;
  virtual void close_block(std::string& events) = 0;

  const std::vector<Block>& blocks() const { return blocks_; }
  std::optional<FinishReason> finish() const { return finish_; }
  const std::string& stop() const { return stop_; }

 private:
  void take(const Output& output, std::string* events);
  void begin(Block block, std::string* events);
  void end(bool incomplete, std::string* events);

  std::vector<Block> blocks_;
  bool is_open_ = false;
  std::optional<FinishReason> finish_;
  std::string stop_;
};

}  // namespace bolide::server
