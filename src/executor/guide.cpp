#include "executor/guide.h"

namespace bolide {

void Guide::accept(Token token) {
  newest_ = token;
  has_missed_ = false;
  state_ = State::due;
}

std::shared_ptr<Guide> Guide::after(Token token) const {
  auto next = std::make_shared<Guide>(constraint_->clone());
  next->accept(token);
  return next;
}

bool Guide::start() {
  if (state_ != State::due || !constraint_->is_ready()) return false;
  state_ = State::working;
  return true;
}

void Guide::work() {
  try {
    if (newest_) constraint_->accept(*newest_);
    mask_.resize(mask_words_);
    constraint_->fill(mask_);
  } catch (const Error& error) {
    failure_ = error;
  } catch (const std::exception& error) {
    failure_.emplace(ErrorCode::internal, error.what());
  }
  state_ = State::done;
}

}  // namespace bolide
