# The program, with those of its libraries that a machine of the same or a newer distribution may lack.
install(TARGETS bolide RUNTIME_DEPENDENCY_SET bundled)
install(RUNTIME_DEPENDENCY_SET bundled DESTINATION lib/bolide
        PRE_INCLUDE_REGEXES "^lib(bsd|edit|fmt|md|prometheus-cpp-core|simdjson|spdlog|utf8proc|xxhash)[.]" PRE_EXCLUDE_REGEXES ".")
install(FILES LICENSE README.md DESTINATION share/doc/bolide)
install(DIRECTORY docs DESTINATION share/doc/bolide)
