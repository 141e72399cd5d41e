bolide_test(nn SOURCES network_test.cpp USES bolide_nn)
