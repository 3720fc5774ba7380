use serde::Serialize;

use super::{KeyHashes, hash_key, read_stored, write_stored};

fn hash<K: Serialize + ?Sized>(key: &K) -> u64 {
    hash_key(key, &mut Vec::new()).unwrap()
}

/// The values come from the reference xxHash library, given the bytes that postcard's specification prescribes.
#[test]
fn key_hashes_never_change() {
    #[derive(Serialize)]
    enum Key {
        _Other,
        User { id: u32, name: Option<&'static str> },
    }
    assert_eq!(hash(&()), 0x2d06_8005_38d3_94c2);
    assert_eq!(hash(&42_u64), 0x79d0_3016_b7ae_ed0d);
    assert_eq!(hash(&300_u32), 0xa6b4_4aee_d67a_4fdf);
    assert_eq!(hash(&-1_i64), 0xe12e_f9d2_eb86_ceeb);
    assert_eq!(hash("riffle"), 0xfb2f_5fec_68dd_ea5c);
    assert_eq!(hash(&("é", true)), 0x707d_d9d8_3bd9_8f99);
    assert_eq!(hash(&Key::User { id: 7, name: Some("a") }), 0xdbd1_dd4f_a151_7043);
    assert_eq!(hash(&"x".repeat(300)), 0xf66e_d511_ce6c_328c);
}

#[test]
fn a_hash_is_that_of_the_encoding_however_it_is_computed() {
    fn check<K: Serialize>(keys: &[K]) {
        let of_encoding = |key| xxhash_rust::xxh3::xxh3_64(&postcard::to_stdvec(key).unwrap());
        let expected: Vec<_> = keys.iter().map(of_encoding).collect();
        assert_eq!(keys.iter().map(hash).collect::<Vec<_>>(), expected);
        let mut hashes = KeyHashes::default();
        hashes.of(["an earlier batch"; 100].iter()).unwrap();
        assert_eq!(hashes.of(keys.iter()).unwrap(), expected);
    }
    #[derive(Serialize)]
    struct Id(u32);
    let edges: Vec<_> = (0..64).flat_map(|bit| [(1_u64 << bit) - 1, 1 << bit, !0 << bit]).collect();
    check(&edges);
    check(&edges.iter().map(|&edge| edge as i64).collect::<Vec<_>>());
    check(&edges.iter().map(|&edge| edge as i16).collect::<Vec<_>>());
    check(&edges.iter().map(|&edge| edge as u8).collect::<Vec<_>>());
    check(&edges.iter().map(|&edge| Id(edge as u32)).collect::<Vec<_>>());
    check(&[Some("a"), None, Some(""), None, Some("a longer key")]);
    check(&[(), ()]);
}

#[test]
fn a_stored_value_that_would_come_back_changed_is_refused() {
    let mut bytes = Vec::new();
    let fine = (Some(Some(1)), None::<Option<u8>>, Some(vec![None::<u8>]), serde_json::json!({"a": null}));
    write_stored(&fine, &mut bytes).unwrap();
    assert_eq!(read_stored(&bytes, 1).next().unwrap().ok(), Some(fine));
    assert!(write_stored(&vec![Some(None::<u8>)], &mut bytes).is_err());
    assert!(write_stored(&Some(()), &mut bytes).is_err());
}
