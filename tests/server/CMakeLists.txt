bolide_test_tool(bolide_scripted
  SOURCES scripted_engine.cpp ${PROJECT_SOURCE_DIR}/src/cli/main.cpp
  USES bolide_cli)
