bolide_module(tokenizer
  SOURCES added_vocabulary.cpp bpe.cpp character_map.cpp decoder.cpp detokenizer.cpp document.cpp model.cpp
          normalizer.cpp oniguruma.cpp post_processor.cpp pre_tokenizer.cpp regex.cpp segment.cpp settings.cpp
          stop_strings.cpp tokenizer.cpp unicode_form.cpp unigram.cpp utf8.cpp vocabulary.cpp word_piece.cpp
  USES bolide_core OpenSSL::Crypto PkgConfig::pcre2 PkgConfig::utf8proc simdjson::simdjson)
