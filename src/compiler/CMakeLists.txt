bolide_module(compiler SOURCES attach_adapters.cpp compile.cpp fuse.cpp plan_memory.cpp rewriter.cpp USES bolide_runtime)
