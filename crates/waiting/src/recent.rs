//! A small map that forgets the key that was used longest ago. It never allocates.

pub(crate) struct Recent<K, V, const N: usize>([Option<(K, V)>; N]);

impl<K: Copy + PartialEq, V: Copy, const N: usize> Recent<K, V, N> {
    pub const EMPTY: Self = Self([None; N]);

    pub fn get(&self, key: K) -> Option<&V> {
        self.0.iter().flatten().find(|entry| entry.0 == key).map(|entry| &entry.1)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let replaced = self.0.iter().flatten().position(|entry| entry.0 == key).unwrap_or(N - 1);
        self.0.copy_within(..replaced, 1);
        self.0[0] = Some((key, value));
    }
}

#[test]
fn the_key_that_was_inserted_longest_ago_goes_first() {
    let mut map = Recent::<char, u32, 2>::EMPTY;
    [('a', 1), ('b', 2), ('a', 3), ('c', 4)].into_iter().for_each(|(key, value)| map.insert(key, value));
    assert_eq!(['a', 'b', 'c'].map(|key| map.get(key).copied()), [Some(3), None, Some(4)]);
}
