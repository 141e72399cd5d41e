bolide_module(models SOURCES gpt2.cpp llama.cpp mistral.cpp qwen.cpp registry.cpp USES bolide_nn)
