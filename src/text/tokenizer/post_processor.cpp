#include "text/tokenizer/post_processor.h"

#include "core/error.h"

namespace bolide::tokenization {

PostProcessor::PostProcessor(const Node& post_processor, Token size) {
  const auto read_id = [&](const Node& id) { return static_cast<Token>(id.integer(size - 1)); };
  post_processor.for_each_stage("processors", [&](std::string_view type, const Node& stage) {
    std::vector<Token> outermost;
    if (type == "TemplateProcessing") {
      int texts = 0;
      stage["single"].for_each_item([&](const Node& item) {
        if (item["Sequence"]) {
          ++texts;
          return;
        }
        stage["special_tokens"][item["SpecialToken"]["id"].string()]["ids"].for_each_item(
            [&](const Node& id) { (texts == 0 ? outermost : after).push_back(read_id(id)); });
      });
      if (texts != 1) stage["single"].refuse("a template with one Sequence");
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      outermost.push_back(read_id(stage["cls"].pair().second));
      after.push_back(read_id(stage["sep"].pair().second));
    } else if (type != "ByteLevel") {  // That one changes only offsets.
      fail(ErrorCode::unsupported, "the post-processor \"{:.60}\" is not supported", type);
    }
    before.insert(before.begin(), outermost.begin(), outermost.end());
  });
}

}  // namespace bolide::tokenization
