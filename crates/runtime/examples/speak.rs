//! Speaks phonemes to a WAV file with Piper, in an arena that is planned for up to 20 seconds of speech.
//!
//!     cargo run --release --example speak -- voice.onnx hello.wav "həlˈoʊ wˈɜːld."
//!
//! The model is a voice with one speaker from `rhasspy/piper-voices`, such as `en/en_US/ljspeech/medium`, with its
//! `.onnx.json` beside it. `espeak-ng -q --ipa TEXT` gives the phonemes of a text.

use std::error::Error;
use std::fs;

use serde_json::Value;
use tenure_runtime::{Cpu, Model, Options, Size, TensorView};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MAX_SECONDS: u64 = 20;
const MAX_IDS: u64 = 768;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, destination, phonemes] = &arguments[..] else {
        return Err("usage: speak MODEL WAV PHONEMES".into());
    };
    let voice = Voice::read(&format!("{model}.json"))?;
    let ids = voice.ids(phonemes)?;

    // The model predicts how long each phoneme lasts, so only a bound on its output lets that be planned.
    let options = Options::new()
        .dim("batch_size", 1)
        .max("phonemes", MAX_IDS)
        .max("output:3", MAX_SECONDS * u64::from(voice.sample_rate));
    let compiled = Model::load(model)?.compile(Cpu::default(), &options)?;
    eprintln!(
        "{} of weights and an arena of {}",
        Size(compiled.plan().weight_bytes()),
        Size(compiled.plan().arena_bytes())
    );

    let mut session = compiled.session()?;
    let outputs = session.run(&[
        ("input", TensorView::new(&[1, ids.len()], &ids)),
        ("input_lengths", TensorView::new(&[1], &[ids.len() as i64])),
        ("scales", TensorView::new(&[3], &voice.scales)),
    ])?;
    let samples = outputs.slice::<f32>("output")?;
    fs::write(destination, wav(samples, voice.sample_rate))?;

    let seconds = samples.len() as f64 / f64::from(voice.sample_rate);
    println!("{seconds:.2} seconds in {destination}");
    Ok(())
}

/// What Piper's configuration says of a voice.
struct Voice {
    sample_rate: u32,
    /// The noise in the sound, the length of each phoneme, and the noise in that length.
    scales: [f32; 3],
    /// For each phoneme, a list of ids.
    phonemes: Value,
}

impl Voice {
    fn read(path: &str) -> Result<Self> {
        let text = fs::read(path).map_err(|error| format!("cannot read `{path}`: {error}"))?;
        let config: Value = serde_json::from_slice(&text)?;
        let number = |section: &str, key: &str| {
            let found = config[section][key].as_f64();
            found.ok_or_else(|| format!("`{path}` has no `{section}.{key}`"))
        };
        Ok(Self {
            sample_rate: number("audio", "sample_rate")? as u32,
            scales: [
                number("inference", "noise_scale")? as f32,
                number("inference", "length_scale")? as f32,
                number("inference", "noise_w")? as f32,
            ],
            phonemes: config["phoneme_id_map"].clone(),
        })
    }

    /// The phonemes as the voice was trained on them: between a start and an end, with a blank after each.
    fn ids(&self, phonemes: &str) -> Result<Vec<i64>> {
        let mut spelled = String::from("^_");
        for phoneme in phonemes.trim().chars() {
            spelled.extend([phoneme, '_']);
        }
        spelled.push('$');

        let mut ids = Vec::new();
        for phoneme in spelled.chars() {
            let Some(listed) = self.phonemes[phoneme.to_string()].as_array() else {
                return Err(format!("the voice has no phoneme {phoneme:?}").into());
            };
            ids.extend(listed.iter().filter_map(Value::as_i64));
        }
        Ok(ids)
    }
}

/// A WAV file with one channel of 16-bit samples.
fn wav(samples: &[f32], sample_rate: u32) -> Vec<u8> {
    const SAMPLE_BYTES: u16 = 2;
    const PCM: u16 = 1;
    const CHANNELS: u16 = 1;

    let mut format = Vec::new();
    format.extend(PCM.to_le_bytes());
    format.extend(CHANNELS.to_le_bytes());
    format.extend(sample_rate.to_le_bytes());
    format.extend((sample_rate * u32::from(SAMPLE_BYTES)).to_le_bytes());
    format.extend(SAMPLE_BYTES.to_le_bytes());
    format.extend((8 * SAMPLE_BYTES).to_le_bytes());

    let mut data = Vec::new();
    for sample in samples {
        data.extend(((sample * f32::from(i16::MAX)) as i16).to_le_bytes());
    }
    let contents = [
        &b"WAVE"[..],
        &chunk(b"fmt ", &format),
        &chunk(b"data", &data),
    ];
    chunk(b"RIFF", &contents.concat())
}

fn chunk(name: &[u8; 4], contents: &[u8]) -> Vec<u8> {
    [name, &(contents.len() as u32).to_le_bytes(), contents].concat()
}
