bolide_module(compiler SOURCES attach_adapters.cpp attach_sinks.cpp compile.cpp fuse.cpp plan_memory.cpp rewriter.cpp USES bolide_runtime)
