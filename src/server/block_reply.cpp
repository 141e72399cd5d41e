#include "server/block_reply.h"

#include <utility>

namespace bolide::server {

void BlockReply::append_events(std::string& events, std::size_t, const Output& output) { take(output, &events); }

std::string BlockReply::whole_choice(std::size_t, const Output& output) {
  take(output, nullptr);
  return "";
}

void BlockReply::take(const Output& output, std::string* events) {
  using enum ReplyEvent::Kind;
  finish_ = output.finish;
  stop_ = output.stop;
  for (const ReplyEvent& event : output.events) {
    if (event.kind == call) {
      begin({.kind = Block::Kind::call, .tool = event.text, .call_id = event.id}, events);
    } else if (event.kind == call_end) {
      end(event.incomplete, events);
    } else {
      const Block::Kind kind = event.kind == reasoning ? Block::Kind::reasoning
                               : event.kind == content ? Block::Kind::content
                                                       : Block::Kind::call;
      if (!is_open_ || blocks_.back().kind != kind) begin({.kind = kind}, events);
      blocks_.back().text += event.text;
      if (events) extend_block(*events, event.text);
    }
  }
  if (finish_) end(is_cut_short(finish_), events);
}

void BlockReply::begin(Block block, std::string* events) {
  end(/*incomplete=*/false, events);
  blocks_.push_back(std::move(block));
  is_open_ = true;
  if (events) open_block(*events);
}

void BlockReply::end(bool incomplete, std::string* events) {
  if (!std::exchange(is_open_, false)) return;
  blocks_.back().incomplete = incomplete;
  if (events) close_block(*events);
}

}  // namespace bolide::server
