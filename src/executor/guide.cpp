#include "executor/guide.h"

namespace bolide {

void Guide::accept(Token token) {
  newest_ = token;
  has_missed_ = false;
  state_ = State::due;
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
