bolide_test(cache SOURCES cache_test.cpp USES bolide_cache rapidcheck)
