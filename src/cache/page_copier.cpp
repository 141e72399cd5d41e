#include "cache/page_copier.h"

namespace bolide {

PageCopier::PageCopier(Runner& runner) : queue_(runner.device().make_side_queue()) {
  for (std::size_t group = 0; group < runner.groups().size(); ++group) slabs_.push_back(runner.slabs(group));
}

void PageCopier::add(int group, Page source, Page target) {
  for (const auto& [first, bytes] : slabs_[group]) {
    copies_.push_back({.target = first + target * bytes, .source = first + source * bytes, .bytes = bytes});
  }
}

void PageCopier::flush() {
  queue_->finished();  // Lets it forget the earlier batches.
  queue_->start(copies_);
  queue_->precede_device(++batches_);
  copies_.clear();
}

}  // namespace bolide
