#include <fmt/core.h>

#include "server/http/identifiers.h"
#include "server/operations/operations.h"

namespace bolide::server {
namespace {

constexpr std::string_view kPageBody =
#include <operations/page.html.inc>
    ;
constexpr std::string_view kPageStyle =
#include <operations/page.css.inc>
    ;
constexpr std::string_view kPageScript =
#include <operations/page.js.inc>
    ;

}  // namespace

void show_page_or_health(const Exchange& exchange) {
  if (exchange.request.header("accept").find("text/html") == std::string_view::npos) return report_health(exchange);
  const std::string nonce = hex_of(random_bytes(16));
  const std::string policy = fmt::format(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; img-src data:; "
      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
      nonce);
  exchange.responder->send(
      {.content_type = "text/html; charset=utf-8",
       .headers = {{"Content-Security-Policy", policy}, {"Cache-Control", "no-store"}},
       .body = fmt::format(R"(<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">)"
                           R"(<title>Bolide</title><link rel="icon" href="data:,"><style nonce="{0}">{1}</style>)"
                           R"({2}<script type="module" nonce="{0}">{3}</script></html>)",
                           nonce, kPageStyle, kPageBody, kPageScript)});
}

}  // namespace bolide::server
