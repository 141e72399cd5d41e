bolide_module(compiler SOURCES compile.cpp fuse.cpp plan_memory.cpp rewriter.cpp USES bolide_runtime)
