bolide_module(cache
  SOURCES pinned_pages.cpp host_tier.cpp page_copier.cpp page_pool.cpp page_table.cpp prefix_index.cpp state_store.cpp
  USES bolide_runtime PkgConfig::xxhash)
