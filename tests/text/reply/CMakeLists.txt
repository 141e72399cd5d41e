bolide_test_tool(parse_reply SOURCES parse_reply.cpp USES bolide_reply)
