#include "engine/output_thread.h"

#include <utility>

#include "engine/stream.h"

namespace bolide {

void OutputThread::post(Report&& report) {
  {
    const std::lock_guard lock(mutex_);
    posted_.push_back(std::move(report));
  }
  wake_.notify_one();
}

void OutputThread::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void OutputThread::loop() {
  std::vector<Report> reports;
  std::vector<Stream*> changed;
  const auto stream_of = [&](Recipient& recipient) -> Stream& {
    auto& stream = static_cast<Stream&>(recipient);
    if (!stream.has_news()) changed.push_back(&stream);
    return stream;
  };
  while (true) {
    {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return stopping_ || !posted_.empty(); });
      if (posted_.empty()) return;
      std::swap(reports, posted_);
    }
    for (Report& report : reports) {
      for (const Result& result : report.results) {
        stream_of(*result.recipient).take(result, result.scores < 0 ? nullptr : &report.scores[result.scores]);
      }
      for (const Ending& ending : report.endings) stream_of(*ending.recipient).end(ending);
    }
    for (Stream* stream : changed) stream->flush();
    changed.clear();
    reports.clear();  // And with them the streams that have ended.
  }
}

}  // namespace bolide
