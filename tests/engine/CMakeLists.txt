bolide_test(engine SOURCES engine_test.cpp invariance_test.cpp reply_test.cpp request_test.cpp scheduling_test.cpp tiny_model.cpp USES bolide_engine)
