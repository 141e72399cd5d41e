bolide_module(cache SOURCES page_pool.cpp page_table.cpp prefix_index.cpp USES bolide_core PkgConfig::xxhash)
