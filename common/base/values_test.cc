// Text, addresses, encodings, JSON and buffers.

#include <gtest/gtest.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/base/crypto.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/io/buffer.h"
#include "common/testing/random_inputs.h"

namespace nimbus {
namespace {

TEST(Text, PrintableLeavesNoControlCharacter) {
  EXPECT_EQ(Printable("é\x1b[2J\r\n\xc2\x9b"), "é\\x1b[2J\\x0d\\x0a\\xc2\\x9b");
}

TEST(Text, EncodingsRoundTripAnyBytes) {
  RandomInputs random(1);
  for (int i = 0; i < 500; ++i) {
    const std::string text =
        random.Text({"a", "%", "2", "F", "+", "\xff", std::string_view("\0", 1), "="}, 12);
    EXPECT_EQ(PercentDecode(PercentEncode(text)), text);
    EXPECT_EQ(DecodeBase64(EncodeBase64(text)), text);
    EXPECT_EQ(DecodeBase64(EncodeBase64(text, Base64::kUrl), Base64::kUrl), text);
    EXPECT_EQ(DecodeHex(EncodeHex(text)), text);
  }
  EXPECT_EQ(PercentDecode("%4%zz%41%"), "%4%zzA%");
  EXPECT_FALSE(DecodeBase64("a b"));
  EXPECT_FALSE(DecodeHex("abc"));
}

TEST(Crypto, ASignatureHoldsForOneKeyAndOneMessage) {
  const SigningKey key{Secret("one seed")};
  EXPECT_TRUE(VerifySignature(SigningKey(Secret("one seed")).public_key(), "text", key.Sign("text")));
  EXPECT_FALSE(VerifySignature(key.public_key(), "other", key.Sign("text")));
  EXPECT_FALSE(VerifySignature(SigningKey(Secret("another")).public_key(), "text", key.Sign("text")));
  EXPECT_FALSE(VerifySignature(key.public_key(), "text", ""));
}

TEST(Clock, FormatsUtcWithMilliseconds) {
  EXPECT_EQ(FormatTime(WallTime(Duration(951782400007))), "2000-02-29T00:00:00.007Z");
}

TEST(Address, ARangeEndsAtItsLastBit) {
  const auto contains = [](const char* range, const char* address) {
    return Cidr::Parse(range)->Contains(*IpAddress::Parse(address));
  };
  EXPECT_TRUE(contains("172.16.0.0/12", "172.31.255.255"));
  EXPECT_FALSE(contains("172.16.0.0/12", "172.32.0.0"));
  EXPECT_TRUE(contains("10.0.0.0/8", "::ffff:10.1.2.3"));
  EXPECT_TRUE(contains("::1", "::1"));
  EXPECT_FALSE(contains("::/0", "10.1.2.3"));
  EXPECT_FALSE(contains("0.0.0.0/0", "::1"));
  for (const char* bad : {"10.0.0.0/33", "10.0.0.0/", "10/8", "010.0.0.1", ""})
    EXPECT_FALSE(Cidr::Parse(bad)) << bad;
}

TEST(Address, SocketAddressesReadBackAsWritten) {
  for (const char* text : {"127.0.0.1:80", "[::1]:0", "unix:/a/b"})
    EXPECT_EQ(ToString(*ParseSocketAddress(text)), text);
  for (const char* bad : {"80", ":80", "::1:80", "[::1]80", "1.2.3.4:65536", "[1.2.3.4]:1"}) {
    EXPECT_FALSE(ParseSocketAddress(bad)) << bad;
  }
}

TEST(Json, RefusesARepeatedKeyByItsPath) {
  EXPECT_EQ(ParseJson(R"({"a": [1, {"b": 1, "b": 2}]})").error().message, "a[1].b: this key is repeated");
}

TEST(Json, NestsUpToTheLimit) {
  EXPECT_TRUE(ParseJson(std::string(kMaxJsonDepth, '[') + std::string(kMaxJsonDepth, ']')));
  EXPECT_FALSE(ParseJson(std::string(kMaxJsonDepth + 1, '[') + std::string(kMaxJsonDepth + 1, ']')));
}

TEST(Json, AnErrorDoesNotQuoteTheInput) {
  for (const char* text : {R"({"value": "hunter2)", R"({"value": hunter2})", "{\"value\": \"hunter2\n\"}"}) {
    EXPECT_EQ(ParseJson(text).error().message.find("hunter"), std::string::npos);
  }
}

TEST(Buffer, BehavesLikeAString) {
  RandomInputs random(2);
  Buffer buffer;
  std::string model;
  for (int i = 0; i < 300; ++i) {
    const std::string data(random.Below(3 * Buffer::kBlockSize), static_cast<char>(i));
    buffer.Append(data);
    const size_t count = random.Below(model.append(data).size() + 1);
    buffer.Consume(count);
    ASSERT_EQ(buffer.size(), model.erase(0, count).size());
    ASSERT_TRUE(model.starts_with(buffer.Front()) && buffer.Front().empty() == model.empty());
  }
}

}  // namespace
}  // namespace nimbus
