add_library(toy_model STATIC toy_model.cpp)
target_include_directories(toy_model PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(toy_model PUBLIC bolide_executor)

bolide_test(executor SOURCES constraint_test.cpp executor_test.cpp scheduler_test.cpp USES toy_model rapidcheck)
bolide_test_tool(step_loop_timer SOURCES step_loop_timer.cpp USES toy_model)
