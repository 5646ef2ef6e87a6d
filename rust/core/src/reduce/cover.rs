//! Sets of moments on one time line.

/// A start and an end.
pub type Interval = (i64, i64);

/// They come in a few ascending runs, which the stable sort merges.
pub fn sort_by_start(intervals: &mut [Interval]) {
    intervals.sort_by_key(|interval| interval.0);
}

/// Intervals that are being gathered. Most overlap the one before, and so take no room.
#[derive(Clone, Default)]
pub struct Gathered(Vec<Interval>);

impl Gathered {
    #[inline]
    pub fn add(&mut self, (start, end): Interval) {
        match self.0.last_mut() {
            Some(last) if start <= last.1 && last.0 <= end => {
                *last = (last.0.min(start), last.1.max(end));
            }
            _ => self.0.push((start, end)),
        }
    }

    pub fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// Leaves out those within the longest, as most threads' are within the main one's.
    pub fn drop_covered(&mut self) {
        if let Some(&longest) = self.0.iter().max_by_key(|own| own.1 - own.0) {
            self.0.retain(|own| own.0 < longest.0 || longest.1 < own.1);
            self.0.push(longest);
        }
    }

    /// Leaves the same time, as intervals in order that neither overlap nor touch.
    pub fn unite(&mut self) {
        sort_by_start(&mut self.0);
        self.0.dedup_by(|next, last| {
            let is_joined = next.0 <= last.1;
            last.1 = if is_joined { last.1.max(next.1) } else { last.1 };
            is_joined
        });
    }

    pub fn united(mut self) -> Vec<Interval> {
        self.unite();
        self.0
    }
}

impl FromIterator<Interval> for Gathered {
    fn from_iter<I: IntoIterator<Item = Interval>>(intervals: I) -> Self {
        let mut gathered = Self::default();
        intervals.into_iter().for_each(|interval| gathered.add(interval));
        gathered
    }
}

/// The moments that any of some intervals covers.
#[derive(Clone, Default)]
pub struct Cover {
    pub intervals: Vec<Interval>,
    /// How much is covered up to the end of each.
    sums: Vec<i64>,
}

impl Cover {
    pub fn new(gathered: Gathered) -> Self {
        let (intervals, mut sum) = (gathered.united(), 0_i64);
        let sums = Vec::from_iter(intervals.iter().map(|(start, end)| {
            sum = sum.saturating_add(end - start);
            sum
        }));
        Self { intervals, sums }
    }

    /// How much is covered before a time. `begun` is where to look first, and is moved on.
    #[inline(always)]
    pub fn until(&self, time: i64, begun: &mut usize) -> i64 {
        seek(&self.intervals, begun, |interval| interval.0 <= time);
        let Some(last) = begun.checked_sub(1) else { return 0 };
        self.sums[last] - self.intervals[last].1.saturating_sub(time).max(0)
    }

    /// How much of an interval is covered. `begun` is as for [`Self::until`].
    pub fn within(&self, (start, end): Interval, begun: &mut usize) -> i64 {
        let before = self.until(start, begun);
        self.until(end, begun) - before
    }

    /// What is not covered between two times, but for stretches under a length.
    pub fn gaps(&self, first: i64, last: i64, shortest: f64) -> Self {
        let starts = [first].into_iter().chain(self.intervals.iter().map(|each| each.1.max(first)));
        let ends = self.intervals.iter().map(|each| each.0.min(last)).chain([last]);
        let is_long =
            |(start, end): &Interval| end.saturating_sub(*start) as f64 >= shortest.max(1.);
        Self::new(starts.zip(ends).filter(is_long).collect())
    }
}

/// Moves `at` to the first item that is not before something. That is mostly where it was, or next.
#[inline(always)]
pub fn seek<T>(items: &[T], at: &mut usize, is_before: impl Fn(&T) -> bool) {
    if items.get(*at).is_some_and(&is_before) {
        *at += 1;
        if items.get(*at).is_some_and(&is_before) {
            *at = search(items, *at, is_before);
        }
    } else if *at > 0 && !is_before(&items[*at - 1]) {
        *at = search(items, *at, is_before);
    }
}

#[inline(never)]
fn search<T>(items: &[T], near: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let mut reach = 16;
    loop {
        let (first, end) = (near.saturating_sub(reach), items.len().min(near + reach));
        if (first == 0 || is_before(&items[first - 1])) && !items.get(end).is_some_and(&is_before) {
            return first + items[first..end].partition_point(is_before);
        }
        reach *= 8;
    }
}
