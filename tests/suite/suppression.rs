//! Non-maximum suppression, against a plain version.

use fastrand::Rng;
use tenure_runtime::{Cpu, Options};
use tenure_tests::{Named, assert_same, run, tensor};

use crate::{model, seeds};

struct Case {
    images: usize,
    classes: usize,
    count: usize,
    /// Each is two opposite corners.
    boxes: Vec<[f32; 4]>,
    scores: Vec<f32>,
    most: i64,
    overlap: f32,
    least_score: f32,
}

impl Case {
    /// Small whole numbers, so that scores tie, boxes are empty, and overlaps lie on the threshold.
    fn new(random: &mut Rng, count: usize) -> Self {
        let images = random.usize(1..3);
        let classes = random.usize(1..4);
        let mut boxes = Vec::new();
        for _ in 0..images * count {
            let top = random.i32(0..40);
            let left = random.i32(0..40);
            let bottom = top + random.i32(-6..7);
            let right = left + random.i32(-6..7);
            boxes.push([top, left, bottom, right].map(|number| number as f32));
        }
        let scores = (0..images * classes * count).map(|_| random.i32(-20..20) as f32);
        Self {
            images,
            classes,
            count,
            boxes,
            scores: scores.collect(),
            most: [-1, 3, 40, i64::MAX][random.usize(0..4)],
            overlap: [0.0, 0.25, 0.5][random.usize(0..3)],
            least_score: random.i32(-25..10) as f32,
        }
    }

    fn inputs(&self) -> Named {
        let boxes = tensor(&[self.images, self.count, 4], self.boxes.as_flattened());
        let scores = tensor(&[self.images, self.classes, self.count], &self.scores);
        vec![
            ("boxes".into(), boxes),
            ("scores".into(), scores),
            ("most".into(), tensor(&[1], &[self.most])),
            ("overlap".into(), tensor(&[1], &[self.overlap])),
            ("least".into(), tensor(&[1], &[self.least_score])),
        ]
    }

    fn expected(&self) -> Named {
        let mut rows = Vec::new();
        for image in 0..self.images {
            for class in 0..self.classes {
                for kept in self.kept(image, class) {
                    rows.push([image as i64, class as i64, kept as i64]);
                }
            }
        }
        vec![("y".into(), tensor(&[rows.len(), 3], rows.as_flattened()))]
    }

    fn kept(&self, image: usize, class: usize) -> Vec<usize> {
        let boxes = &self.boxes[image * self.count..];
        let scores = &self.scores[(image * self.classes + class) * self.count..];
        let mut order: Vec<usize> = (0..self.count).collect();
        order.retain(|&at| scores[at] > self.least_score);
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));

        let mut kept: Vec<usize> = Vec::new();
        for at in order {
            let suppresses = |&other: &usize| overlap(boxes[at], boxes[other]) > self.overlap;
            if (kept.len() as i64) < self.most && !kept.iter().any(suppresses) {
                kept.push(at);
            }
        }
        kept
    }
}

/// The intersection over the union.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |corners: [f32; 4]| ((corners[2] - corners[0]) * (corners[3] - corners[1])).abs();
    let mut shared = 1.0;
    for axis in 0..2 {
        let low = a[axis].min(a[axis + 2]).max(b[axis].min(b[axis + 2]));
        let high = a[axis].max(a[axis + 2]).min(b[axis].max(b[axis + 2]));
        shared *= (high - low).max(0.0);
    }
    shared / (area(a) + area(b) - shared)
}

#[test]
fn it_keeps_what_the_plain_version_does_and_is_planned() {
    let model = model(
        "g (float[i, n, 4] boxes, float[i, c, n] scores, int64[1] most, float[1] overlap, float[1] least) => (y) {
            y = NonMaxSuppression(boxes, scores, most, overlap, least)
        }",
    );
    let options = Options::new().max("i", 2).max("c", 3).max("n", 600);
    let compiled = model.compile(Cpu::new(2), &options).unwrap();
    assert!(!compiled.plan().graph.values().any(|it| it.is_counted()));
    for seed in seeds(24) {
        let count = [0, 1, 17, 100, 600][seed as usize % 5];
        let case = Case::new(&mut Rng::with_seed(seed), count);
        let found = run(&compiled, &case.inputs()).unwrap();
        assert_same(&found, &case.expected(), &format!("seed {seed}"));
    }
}

#[test]
fn a_box_may_be_its_centre_and_sides() {
    let model = model(
        "g (float[1, 3, 4] boxes, float[1, 1, 3] scores) => (y) <int64 most = {3}, float overlap = {0.5}> {
            y = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap)
        }",
    );
    let boxes = [
        [1.0_f32, 1.0, 2.0, 2.0],
        [1.0, 1.1, 2.0, 2.0],
        [1.0, 2.0, 2.0, 2.0],
    ];
    let inputs = vec![
        ("boxes".into(), tensor(&[1, 3, 4], boxes.as_flattened())),
        (
            "scores".into(),
            tensor(&[1, 1, 3], &[0.5, 0.9, f32::NEG_INFINITY]),
        ),
    ];
    let compiled = model.compile(Cpu::new(1), &Options::new()).unwrap();
    let expected = vec![("y".into(), tensor(&[2, 3], &[0_i64, 0, 1, 0, 0, 2]))];
    assert_same(&run(&compiled, &inputs).unwrap(), &expected, "centres");
}
