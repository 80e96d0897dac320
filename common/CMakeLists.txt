nimbus_library(common_base
  SOURCES base/clock.cc base/crypto.cc io/files.cc base/log.cc base/result.cc base/text.cc base/address.cc
  USES Threads::Threads PACKAGES fmt spdlog libsodium)
nimbus_library(common_json SOURCES base/json.cc USES common_base)
nimbus_library(common_html SOURCES base/html.cc USES common_base)
nimbus_library(common_inflater SOURCES base/inflater.cc USES common_base PACKAGES zlib)
nimbus_library(common_metrics SOURCES base/metrics.cc PACKAGES prometheus-cpp-core)
nimbus_library(common_loop SOURCES io/buffer.cc io/loop.cc io/socket.cc USES common_base PACKAGES libuv)
nimbus_library(common_tls SOURCES io/tls.cc USES common_loop PACKAGES openssl)
nimbus_library(common_http_message SOURCES http/message.cc USES common_base)
nimbus_library(common_http
  SOURCES http/http1_client.cc http/http1_parser.cc http/http1_server.cc http/http1_writer.cc http/server.cc
  USES common_http_message common_loop llhttp)
nimbus_library(common_fetch SOURCES http/fetch.cc USES common_http common_tls)
nimbus_library(common_http2
  SOURCES http/http2_client.cc http/http2_server.cc http/http2_session.cc
  USES common_http_message common_loop PACKAGES libnghttp2)

nimbus_test(common_test SOURCES http/http1_parser_test.cc io/loop_test.cc base/values_test.cc USES common_http common_json)
