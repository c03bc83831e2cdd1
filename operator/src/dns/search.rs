//! Chooses the size of each batch, so that the cause of a refusal is found in few calls.
//!
//! A refused batch changes nothing and does not say which operation was at fault. So its first half is sent, then
//! half of whichever part must hold the fault, until one hostname is refused alone.

/// Enough to find two faults among 1,000 hostnames. What is left waits for the next pass.
const REFUSALS_OF_NEW: usize = 24;
const REFUSALS_OF_RETRIED: usize = 2;
/// After a refusal, batches start from one hostname and grow by this factor, as faults often come in runs.
const GROWTH: usize = 8;

#[derive(Debug)]
pub struct Search {
    size: usize,
    /// This many hostnames at the front of the queue hold a fault.
    suspects: usize,
    refusals_left: usize,
}

impl Search {
    /// For changes that nothing is known against.
    pub fn hopeful() -> Self {
        Self { size: usize::MAX, suspects: 0, refusals_left: REFUSALS_OF_NEW }
    }

    /// For changes that failed before.
    pub fn wary() -> Self {
        Self { size: 1, suspects: 0, refusals_left: REFUSALS_OF_RETRIED }
    }

    /// How many hostnames to send, of the `fitting` at the front of the queue that one batch could take.
    pub fn next(&self, fitting: usize) -> Option<usize> {
        let size = if self.suspects > 0 { self.suspects.div_ceil(2) } else { self.size };
        Some(size.min(fitting)).filter(|size| *size > 0 && self.refusals_left > 0)
    }

    pub fn accepted(&mut self, count: usize) {
        self.suspects = self.suspects.saturating_sub(count);
        self.size = self.size.saturating_mul(GROWTH);
    }

    /// A hostname that was refused alone leaves the queue.
    pub fn refused(&mut self, count: usize) {
        self.refusals_left = self.refusals_left.saturating_sub(1);
        (self.suspects, self.size) = if count == 1 { (0, 1) } else { (count, self.size) };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::dns::testing::seeded;

    /// The calls made, the hostnames refused alone, and how many were not reached.
    fn run(mut search: Search, total: usize, is_bad: impl Fn(usize) -> bool) -> (usize, Vec<usize>, usize) {
        let (mut calls, mut blamed, mut front) = (0, Vec::new(), 0);
        while let Some(count) = search.next(total - front) {
            calls += 1;
            if (front..front + count).any(&is_bad) {
                search.refused(count);
                if count == 1 {
                    blamed.push(front);
                    front += 1;
                }
            } else {
                search.accepted(count);
                front += count;
            }
        }
        (calls, blamed, total - front)
    }

    #[test]
    fn when_everything_is_refused_the_calls_are_bounded() {
        assert_eq!(run(Search::hopeful(), 1000, |_| true).0, REFUSALS_OF_NEW);
        assert_eq!(run(Search::wary(), 1000, |_| true).0, REFUSALS_OF_RETRIED);
    }

    #[test]
    fn once_the_cause_is_cured_retries_take_few_calls() {
        assert_eq!(run(Search::wary(), 1000, |_| false), (5, vec![], 0));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn one_fault_is_found_in_a_logarithm_of_calls(total in 1_usize..=1000, position: prop::sample::Index) {
            let bad = position.index(total);
            let (calls, blamed, left) = run(Search::hopeful(), total, |index| index == bad);
            prop_assert_eq!((blamed, left), (vec![bad], 0));
            prop_assert!(calls <= 17, "{calls} calls");
        }
    }
}
