bolide_test(engine
  SOURCES adapter_test.cpp controls_test.cpp engine_test.cpp format_test.cpp invariance_test.cpp reply_test.cpp
          request_test.cpp rolling_test.cpp same_bits_test.cpp scheduling_test.cpp tiny_model.cpp
  USES bolide_engine)
bolide_test(low_rank SOURCES low_rank_test.cpp ../backends/devices.cpp USES bolide_engine bolide_test_support)
bolide_test(choices SOURCES choices_test.cpp tiny_model.cpp USES bolide_engine)
