bolide_module(hub
  SOURCES cache.cpp connection.cpp hub.cpp remote.cpp settings.cpp
  USES bolide_weights CURL::libcurl OpenSSL::Crypto)
set_target_properties(bolide_hub PROPERTIES UNITY_BUILD ON)
