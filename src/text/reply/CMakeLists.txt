bolide_module(reply
  SOURCES argument_grammar.cpp call_ids.cpp channel_parser.cpp constraint.cpp event_writer.cpp grammar_builder.cpp
          history.cpp json_reader.cpp markup_parser.cpp parameter_reader.cpp parser.cpp pattern.cpp plan.cpp
          reply_format.cpp reply_stream.cpp syntax.cpp tools.cpp
  USES bolide_chat bolide_grammar bolide_tokenizer)
# Most of the time to compile a file goes to the headers that they all share.
set_target_properties(bolide_reply PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
