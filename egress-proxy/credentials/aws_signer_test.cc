#include "egress-proxy/credentials/aws_signer.h"

#include <gtest/gtest.h>

// The requests, keys and signatures are AWS's own examples, from its Signature Version 4 test suite and the
// guides of IAM and S3.

namespace nimbus::egress {
namespace {

std::string SignExample(http::RequestHead head, std::string_view service, std::string_view signed_headers,
                        std::string_view body = "") {
  head.headers.Add("X-Amz-Date", "20150830T123600Z");
  head.headers.Add("Authorization",
                   fmt::format("AWS4-HMAC-SHA256 Credential=nbs1_x/20150830/us-east-1/{}/aws4_request, "
                               "SignedHeaders={}, Signature=0",
                               service, signed_headers));
  const AwsKey key{"AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"};
  return std::string(SignForAws(head, false, key, body).value().Reveal());
}

TEST(AwsSigner, MakesTheSignaturesOfTheTestSuite) {
  const auto sign = [](const char* method, const char* target) {
    return SignExample({method, target, "example.amazonaws.com"}, "service", "host;x-amz-date");
  };
  const std::string vanilla = "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31";
  for (const char* target : {"/", "//", "/./", "/example/..", "/example1/example2/../.."})
    EXPECT_EQ(sign("GET", target), vanilla) << target;
  EXPECT_EQ(sign("POST", "/"), "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b");
  EXPECT_EQ(sign("GET", "/?Param2=value2&Param1=value1"),
            "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500");
  EXPECT_EQ(
      SignExample(
          {"POST", "/", "example.amazonaws.com", {{"Content-Type", "application/x-www-form-urlencoded"}}},
          "service", "content-type;host;x-amz-date", "Param1=value1"),
      "ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a");
}

TEST(AwsSigner, MakesTheSignatureOfIamsExample) {
  EXPECT_EQ(SignExample({"GET",
                         "/?Action=ListUsers&Version=2010-05-08",
                         "iam.amazonaws.com",
                         {{"Content-Type", "application/x-www-form-urlencoded; charset=utf-8"}}},
                        "iam", "content-type;host;x-amz-date"),
            "5d672d79c15b13162d9279b0855cfba6789a8edb4c82c400e06b5924a6f2b5d7");
}

TEST(AwsSigner, MakesTheSignatureOfS3sPresignedExample) {
  http::RequestHead head{
      "GET",
      "/test.txt?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=nbs1_x%2F20130524%2Fus-east-1%2Fs3%2Faws4_"
      "request"
      "&X-Amz-Date=20130524T000000Z&X-Amz-Expires=86400&X-Amz-SignedHeaders=host&X-Amz-Signature=0",
      "examplebucket.s3.amazonaws.com"};
  ASSERT_TRUE(
      SignForAws(head, true, {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}, ""));
  EXPECT_EQ(http::QueryParameter(head.query(), "X-Amz-Signature"),
            "aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404");
}

TEST(AwsSigner, RefusesTwoDatesSinceTheServiceMayTakeEither) {
  http::RequestHead head{
      "GET",
      "/?X-Amz-Credential=nbs1_x%2F1%2Fr%2Fs3%2Faws4_request&X-Amz-Date=2",
      "aws.test",
      {{"Authorization", "AWS4-HMAC-SHA256 Credential=nbs1_x/1/r/s3/aws4_request"}, {"X-Amz-Date", "2"}}};
  const auto sign = [&head](bool presigned) {
    http::RequestHead copy = head;
    const Result<Secret> signature = SignForAws(copy, presigned, {"id", "secret"}, "");
    return signature ? "signed" : signature.error().message;
  };
  for (const bool presigned : {false, true}) EXPECT_EQ(sign(presigned), "signed");
  head.target += "&X-Amz-D%61te=1";
  head.headers.Add("x-amz-date", "1");
  for (const bool presigned : {false, true}) EXPECT_EQ(sign(presigned), "it has more than one X-Amz-Date");
}

}  // namespace
}  // namespace nimbus::egress
