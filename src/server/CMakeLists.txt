bolide_module(server
  SOURCES http/access.cpp http/responder.cpp http/server.cpp
          anthropic/messages.cpp anthropic/request.cpp
          openai/chat.cpp openai/chat_request.cpp openai/completions.cpp openai/models.cpp openai/reply.cpp
          openai/request.cpp openai/responses.cpp openai/responses_request.cpp
          tgi/generate.cpp tgi/request.cpp tgi/service.cpp tgi/tokens.cpp
          block_reply.cpp controls.cpp output_format.cpp transcript.cpp
          api.cpp exchange.cpp failure.cpp fields.cpp generation.cpp json_writer.cpp routes.cpp
  USES bolide_core bolide_tokenizer Boost::headers PkgConfig::utf8proc)

bolide_embed(api.cpp openapi.json)
set_property(SOURCE openai/reply.cpp tgi/service.cpp PROPERTY COMPILE_DEFINITIONS BOLIDE_VERSION="${PROJECT_VERSION}")
