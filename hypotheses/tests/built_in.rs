use whyslow_hypotheses::{Catalogue, Fact, Facts};

fn facts(values: &[(Fact, &str)]) -> Facts {
    Facts { values: values.iter().map(|(fact, value)| (*fact, value.to_string())).collect(), harmless: false }
}

#[test]
fn every_parent_comes_before_its_children() {
    let catalogue = Catalogue::built_in();
    for (id, hypothesis) in catalogue.iter().filter(|(_, hypothesis)| hypothesis.parent.is_some()) {
        assert!(catalogue.parent(id).is_some_and(|parent| parent < id), "{}", hypothesis.name);
    }
}

#[test]
fn every_finding_gets_a_title_and_advice_from_its_place_alone() {
    let facts = facts(&[(Fact::Place, "the job")]);
    for (_, hypothesis) in Catalogue::built_in().iter().filter(|(_, hypothesis)| !hypothesis.refine.is_empty()) {
        assert!(hypothesis.title(&facts).contains("the job"), "{}", hypothesis.name);
        assert!(hypothesis.advice(&facts).contains("the job"), "{}", hypothesis.name);
    }
}

#[test]
fn advice_fits_the_runtime_call() {
    let catalogue = Catalogue::built_in();
    let advice = |name, call| {
        let facts = facts(&[(Fact::Place, "save"), (Fact::Function, "save"), (Fact::Call, call)]);
        catalogue[catalogue.find(name).unwrap()].advice(&facts)
    };
    assert!(advice("cpu", "strcoll").contains("LC_ALL=C"));
    assert!(advice("cpu", "crypt").starts_with("save spends most of this in crypt."));
    assert!(advice("wait/disk", "fdatasync").starts_with("save waits in fdatasync until"));
}
