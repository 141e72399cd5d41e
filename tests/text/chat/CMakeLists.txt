bolide_test_tool(render_chat SOURCES render_chat.cpp USES bolide_chat)
