// What limits the tokens of one output, such as a grammar. One thread at a time uses it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "bolide/request.h"

namespace bolide {

class Constraint {
 public:
  virtual ~Constraint() = default;

  // The step loop calls these two, so they must be quick. All constraints of an executor have the same size.
  virtual std::size_t mask_words() const = 0;
  // False while accept() and fill() would have to wait, as for a compiler. Once true, it stays so.
  virtual bool is_ready() const = 0;

  // Workers call these two. If one throws, only its own job fails.
  virtual void accept(Token token) = 0;
  // The tokens that may come next, as in Choice::allowed.
  virtual void fill(std::span<std::uint32_t> mask) = 0;

  // One that goes on by itself from the same place. This one need not be ready.
  virtual std::unique_ptr<Constraint> clone() const = 0;
};

}  // namespace bolide
