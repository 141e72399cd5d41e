bolide_module(server
  SOURCES http/access.cpp http/identifiers.cpp http/responder.cpp http/server.cpp
          anthropic/messages.cpp anthropic/request.cpp
          openai/chat.cpp openai/chat_request.cpp openai/completions.cpp openai/models.cpp openai/reply.cpp
          openai/request.cpp openai/responses.cpp openai/responses_request.cpp
          tgi/generate.cpp tgi/request.cpp tgi/service.cpp tgi/tokens.cpp
          operations/adapters.cpp operations/page.cpp operations/probes.cpp
          telemetry/engine_metrics.cpp telemetry/metrics.cpp telemetry/otlp.cpp telemetry/record.cpp
          telemetry/telemetry.cpp telemetry/tracer.cpp
          deployment.cpp keys.cpp visit.cpp
          block_reply.cpp controls.cpp output_format.cpp transcript.cpp
          api.cpp exchange.cpp failure.cpp fields.cpp generation.cpp json_writer.cpp routes.cpp
  USES bolide_core bolide_tokenizer Boost::headers CURL::libcurl OpenSSL::Crypto PkgConfig::prometheus PkgConfig::utf8proc)

bolide_embed(api.cpp openapi.json)
foreach(part html css js)
  bolide_embed(operations/page.cpp operations/page.${part})
endforeach()
set_property(SOURCE openai/reply.cpp tgi/service.cpp PROPERTY COMPILE_DEFINITIONS BOLIDE_VERSION="${PROJECT_VERSION}")
