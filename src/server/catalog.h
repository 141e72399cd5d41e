// The models that a server offers.
#pragma once

#include "server/served_model.h"

namespace bolide::server {

class Catalog {
 public:
  explicit Catalog(ServedModel model) : model_(std::move(model)) {}

  const ServedModel& first() const { return model_; }

 private:
  ServedModel model_;
};

}  // namespace bolide::server
