use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::error::nearest;
use super::{Config, ConfigError, KEYS, Verdict};

#[track_caller]
fn parse(text: &str) -> Config {
    Config::parse(text).unwrap_or_else(|error| panic!("{text:?}: {error}"))
}

#[test]
fn values_reach_their_fields() {
    let config = parse("");
    assert_eq!((config.contexts, config.progress_thread, config.stats), (None, true, false));
    assert_eq!((config.send_queue, config.cma_threshold), (1 << 20, None));
    assert_eq!(config.get("window_dir").unwrap(), "");

    let config = parse("contexts=1023; send_queue=inf; cma_threshold=1.5M; window_dir='/A b'");
    assert_eq!(config.contexts, Some(1023));
    assert_eq!((config.send_queue, config.cma_threshold), (usize::MAX, Some(3 << 19)));
    assert_eq!(config.window_dir, Path::new("/A b"));
    assert_eq!(config.get("Window-Dir").unwrap(), "/A b");
    assert_eq!(config.get("window"), None);
}

#[test]
fn spellings_read_as_the_clean_form() {
    for (text, clean) in [
        ("\u{feff} ;\r\n# it's a comment; stats=on\r", ""),
        ("''", ""),
        ("STATS = Yes,\rno-locks=0;;", "stats=on; no_locks=off"),
        ("stats=on#why\nstats=1", "stats=on"),
        ("“stats=on\nno_locks=‘on’”", "stats=on; no_locks=on"),
        ("\"stats=\"on\"; no_locks=on\"", "stats=on; no_locks=on"),
        ("'stats=on'; \"no_locks\"=on", "stats=on; no_locks=on"),
        ("transports=\"Posix\", 'tcp' posix ALL,", "transports=posix,tcp,any"),
        ("transports=all; devices=any", "transports=any; devices=all"),
        ("transports=^ b,^'a',any", "transports=^a,^b"),
        ("transports=any,^a", "transports=^a"),
        ("transports=^b,a,any", "transports=a,^b,any"),
        ("devices=br-1,^MLX5_0:1", "devices=br-1,^mlx5_0:1"),
        ("send_queue=8\u{a0}KiB; pool_limit=0k", "send_queue=8k; pool_limit=0"),
        ("send_queue=.0001k; cma_threshold=1.5M", "send_queue=1; cma_threshold=1536k"),
        ("send_queue=1024TB", "send_queue=1024t"),
        ("accumulate_ordering=WAW, rar", "accumulate_ordering=rar,waw"),
        ("accumulate_ops=Same-Op", "accumulate_ops=same_op"),
        ("window_dir=“/Tmp” # fast", "window_dir=/Tmp"),
        ("window_dir='/a;b#c=\"d'", "window_dir='/a;b#c=\"d'"),
        ("window_dir=''", "window_dir=\"\""),
    ] {
        assert_eq!(parse(text).to_string(), clean, "{text:?}");
        assert_eq!(parse(text), parse(clean), "{text:?}");
    }
}

#[test]
fn doubtful_text_is_refused_with_the_cause() {
    for (text, cause) in [
        ("stats", "`stats` has no `=`"),
        ("transports=posix;tcp", "`tcp` has no `=`"),
        ("=on", "has no key"),
        ("stats=", "`stats` has no value"),
        ("transports=\"\"", "`transports` has no value"),
        ("window_dir=", "`window_dir` has no value"),
        ("stats=\"on\nno_locks=on\"", "unclosed quote"),
        ("'stats=on", "unclosed quote"),
        ("stats=on'", "closes nothing"),
        ("transports=posix devices=lo", "put `;`"),
        ("transports=posix,devices=lo", "put `;`"),
        ("transports='posix,devices=lo'", "`devices=lo` is not a name"),
        ("window_dir=/tmp stats=on", "put `;`"),
        ("window_dir=/tmp stats", "quotes round a path"),
        ("window_dir=/run#2", "quote a path that holds `#`"),
        ("stats=on; Stats=off", "twice, as `on` and as `off`"),
        ("trasnports=tcp", "`trasnports`; the nearest is `transports`"),
        ("domains=all", "the nearest is `memory_domains`"),
        ("stats=ture", "`ture` for `stats`; the nearest is `true`"),
        ("stats=\u{1b}", "`\\u{1b}`"),
        ("accumulate_ops=sameop", "the nearest is `same_op`"),
        ("accumulate_ordering=rar,wwaw", "the nearest is `waw`"),
        ("accumulate_ordering=rar,none", "stand alone"),
        ("contexts=0", "1 to 1023"),
        ("contexts=1024", "1 to 1023"),
        ("contexts=4294967297", "1 to 1023"),
        ("send_queue=0", "a size from 1"),
        ("send_queue=16777216t", "too large"),
        ("send_queue=1.000", "needs a unit"),
        ("send_queue=1,5M", "write a size"),
        ("send_queue=1.2.3k", "write a size"),
        ("send_queue=-1", "write a size"),
        ("send_queue=k", "write a size"),
        ("transports=^a,b", "`^a,^b` to exclude the names after it too, or `b,^a` to use"),
        ("transports=c,^a,b", "`c,^a,^b`"),
        ("transports=a,^A", "both listed and excluded"),
        ("transports=any,a", "must come last"),
        ("transports=none,a", "stand alone"),
        ("transports=^any", "cannot be excluded"),
        ("transports=^,a", "needs a name"),
    ] {
        let message = Config::parse(text).expect_err(text).to_string();
        assert!(message.contains(cause), "{text:?}: {message}");
    }
}

#[test]
fn length_is_limited() {
    assert_eq!(parse(&" ".repeat(65536)), Config::default());
    let error = Config::parse(&" ".repeat(65537)).unwrap_err();
    assert!(error.to_string().contains("64 KiB"));
}

#[test]
fn later_text_overrides_key_by_key_or_not_at_all() {
    let mut config = parse("transports=tcp; stats=on");
    config.apply("stats=off").unwrap();
    config.apply("transports=posix; contexts=0").unwrap_err();
    assert_eq!(config, parse("transports=tcp; stats=off"));
    let set = config.settings().into_iter().filter(|setting| setting.is_set);
    let set: Vec<_> = set.map(|s| format!("{} {} {}", s.key, s.value, s.default)).collect();
    assert_eq!(set, ["transports tcp any", "stats off off"]);
}

#[test]
fn errors_from_the_environment_say_so() {
    for text in [&b"stats"[..], b"window_dir=/\xff"] {
        let error = Config::default().apply_env_text(OsStr::from_bytes(text)).unwrap_err();
        assert!(error.to_string().starts_with("invalid FERRY_CONFIG: "), "{error}");
    }
}

#[test]
fn selectors_judge_whole_names_and_aliases() {
    let judge = |list, names: &[&str]| parse(&format!("devices={list}")).devices.judge(names);
    assert_eq!(judge("mlx5_1", &["mlx5_10"]), Verdict::NotListed);
    assert_eq!(judge("^a,lo,enp1s0,any", &["enP1s0"]), Verdict::Named(1));
    assert_eq!(judge("ib,mlx5_0", &["mlx5_0", "ib"]), Verdict::Named(0));
    assert_eq!(judge("ib,^mlx5_0", &["mlx5_0", "ib"]), Verdict::Excluded);
    assert_eq!(judge("ib,^mlx5_0", &["lo"]), Verdict::NotListed);
    assert_eq!(judge("^mlx5_0", &["lo"]), Verdict::Any);
    assert_eq!(judge("none", &["lo"]), Verdict::NotListed);
    assert!(parse("devices=B,^a,any").devices.names().eq(["b", "a"]));
}

#[test]
fn suggestions_come_from_what_exists() {
    assert_eq!(nearest("RC", ["tcp", "rc_mlx5"]), Some("rc_mlx5"));
    assert_eq!(nearest("rc", []), None);
    assert_eq!(
        ConfigError::unknown_value("transports", "psoix", ["tcp", "posix", "tcp"]).to_string(),
        "invalid config: unknown value `psoix` for `transports`; the nearest is `posix` \
         (valid values: tcp, posix)"
    );
}

#[test]
fn docs_table_matches_the_keys() {
    const BEGIN: &str = "<!-- keys: generated from btl/src/config/keys.rs -->\n";
    const END: &str = "<!-- end of keys -->";
    let mut table = String::from("| Key | Takes | Default | Meaning |\n|---|---|---|---|\n");
    let defaults = Config::default();
    for key in KEYS {
        let (syntax, default) = ((key.syntax)(), (key.write)(&defaults));
        table += &format!("| `{}` | {syntax} | `{default}` | {} |\n", key.name, key.help);
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (head, rest) = page.split_once(BEGIN).expect("the opening marker");
    let (written, tail) = rest.split_once(END).expect("the closing marker");
    if std::env::var_os("FERRY_UPDATE_DOCS").is_some() {
        std::fs::write(path, [head, BEGIN, &table, END, tail].concat()).unwrap();
    } else {
        assert!(
            written == table,
            "docs/configuration.md differs from the table of keys; regenerate it with \
             `FERRY_UPDATE_DOCS=1 cargo test -p ferry-btl --lib docs_table`"
        );
    }
}

/// A key, a clean value and another spelling of it, in the order of the table.
const SAMPLES: &[(&str, &str, &str)] = &[
    ("memory_domains", "all", "ANY"),
    ("transports", "rc_mlx5,^tcp,any", "^ TCP , Rc_Mlx5,\u{a0}all,"),
    ("devices", "mlx5_0:1,lo", "MLX5_0:1 lo"),
    ("contexts", "auto", "Auto"),
    ("progress_thread", "off", "No"),
    ("send_queue", "1536k", "1.5 MiB"),
    ("cma_threshold", "8k", "8192"),
    ("accumulate_ordering", "rar,waw", "waw, RAR"),
    ("window_dir", "/Dev/shm-é", "/Dev/shm-é"),
];

/// Pairs of a clean string and the same settings as someone might type them.
fn clean_and_noisy() -> impl Strategy<Value = (String, String)> {
    let quotes = || select(&[("", ""), ("\"", "\""), ("'", "'"), ("“", "”"), ("‘", "’")][..]);
    let space = select(&["", " ", "\t", "\u{a0}"][..]);
    let separator = select(&[";", "\n", "\r\n", "\r", ";;\n", " # it's a=b; c\n"][..]);
    let noise =
        proptest::collection::vec((any::<bool>(), space, quotes(), separator), SAMPLES.len());
    let bom = select(&["", "\u{feff}"][..]);
    (subsequence(SAMPLES, 0..=SAMPLES.len()), noise, bom, quotes()).prop_map(
        |(samples, noise, bom, (first, last))| {
            let clean: Vec<_> =
                samples.iter().map(|(key, value, _)| format!("{key}={value}")).collect();
            let mut noisy = format!("{bom}{first}");
            for (&(key, _, value), (shout, s, (open, close), end)) in
                samples.iter().rev().zip(noise)
            {
                let key = if shout { key.to_uppercase().replace('_', "-") } else { key.into() };
                noisy += &format!("{s}{key}{s}={s}{open}{value}{close}{s}{end}");
            }
            (clean.join("; "), noisy + last)
        },
    )
}

/// Mostly syntax after a real key, since uniformly random text never gets past the first check.
fn jumble() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        "=",
        ";",
        ",",
        "#",
        "^",
        " ",
        "\n",
        "\"",
        "'",
        "“",
        "’",
        ".",
        "/",
        "0",
        "9999999999",
        "k",
        "a",
        "B",
        "é",
        "any",
        "none",
        "on",
        "inf",
        "rar",
        "stats=",
        "\u{feff}",
    ];
    let piece = prop_oneof![
        9 => select(PIECES).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    let quote = select(&["", "\"", "'"][..]);
    (0..KEYS.len(), quote, proptest::collection::vec(piece, 0..6)).prop_map(
        |(key, quote, pieces)| format!("{}={quote}{}{quote}", KEYS[key].name, pieces.concat()),
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn noise_does_not_change_the_meaning((clean, noisy) in clean_and_noisy()) {
        prop_assert_eq!(parse(&noisy).to_string(), clean);
    }

    #[test]
    fn any_text_is_refused_or_round_trips(text in prop_oneof![9 => jumble(), 1 => any::<String>()]) {
        if let Ok(config) = Config::parse(&text) {
            prop_assert_eq!(parse(&config.to_string()), config);
        }
    }

    #[test]
    fn sizes_round_trip(bits: usize, shift in 0..usize::BITS) {
        let clean = parse(&format!("pool_limit={}", bits << shift)).to_string();
        prop_assert_eq!(parse(&clean).pool_limit, bits << shift);
    }
}
