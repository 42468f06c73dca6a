#include "server/spin_policy.hpp"

#include <gtest/gtest.h>

namespace fftd::test {
namespace {

using std::chrono::microseconds;

class Spinning : public testing::Test {
 protected:
  /// A block comes after each of these periods, and is answered 60 µs later.
  void play(std::initializer_list<int> periods_us) {
    for (const int period_us : periods_us) {
      policy_.note_sleep();
      policy_.note_work(last_block_ += microseconds(period_us));
      policy_.note_work(after(60));
    }
  }
  [[nodiscard]] TimePoint after(int us) const { return last_block_ + microseconds(us); }

  server::SpinPolicy policy_{true};
  TimePoint last_block_ = Clock::now();
};

TEST_F(Spinning, ItIsAwakeOnlyAroundTheNextBlockOfASteadyPace) {
  play({10'000, 10'050, 10'000});
  EXPECT_EQ(policy_.time_to_wake(after(200)), after(9'690));
  for (const int us : {9'690, 10'000, 10'310}) EXPECT_TRUE(policy_.should_spin(after(us))) << us;
  for (const int us : {200, 9'680, 10'320, 20'000}) EXPECT_FALSE(policy_.should_spin(after(us))) << us;
  EXPECT_EQ(policy_.time_to_wake(after(10'320)), std::nullopt);
}

TEST_F(Spinning, NothingIsExpectedOfAnUnevenPace) {
  play({10'000, 10'000, 10'000, 11'000});
  EXPECT_EQ(policy_.time_to_wake(after(200)), std::nullopt);
  EXPECT_FALSE(policy_.should_spin(after(11'000)));
}

TEST_F(Spinning, AHostWithFewCoresNeverSpins) {
  policy_ = server::SpinPolicy(false);
  play({10'000, 10'000, 10'000});
  EXPECT_EQ(policy_.time_to_wake(after(200)), std::nullopt);
  for (const int us : {70, 10'000}) EXPECT_FALSE(policy_.should_spin(after(us))) << us;
}

}  // namespace
}  // namespace fftd::test
