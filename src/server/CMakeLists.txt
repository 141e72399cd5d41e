bolide_module(server
  SOURCES http/access.cpp http/responder.cpp http/server.cpp
          openai/chat.cpp openai/completions.cpp openai/models.cpp openai/reply.cpp openai/request.cpp
          api.cpp exchange.cpp failure.cpp fields.cpp generation.cpp json_writer.cpp routes.cpp
  USES bolide_core Boost::headers PkgConfig::utf8proc)
