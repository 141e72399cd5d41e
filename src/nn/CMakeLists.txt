bolide_module(nn SOURCES attention.cpp layers.cpp network.cpp projection.cpp rotary.cpp scope.cpp
  USES bolide_ops bolide_weights)
