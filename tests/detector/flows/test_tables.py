import gzip
import math

import polars as pl
import pytest

from tests.detector.flows import logs
from tests.detector.flows.logs import read, table, write
from tocsin_detector.features import spec_for
from tocsin_detector.flows import FlowError, Schema, load_input_settings, read_flows, schema_named
from tocsin_detector.flows.parsing.catalogue import SCHEMAS
from tocsin_detector.training.samples import labelled_samples


def kdd(label, service="http", difficulty=",21"):
    return f"2,tcp,{service},SF,181,5450," + "0," * 35 + f"{label}{difficulty}\n"


def row_of(schema, **values):
    known = schema_named(schema)
    return (
        dict.fromkeys(known.numeric, 1)
        | {name: words[0] for name, words in known.categorical.items()}
        | values
    )


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
def test_a_schema_survives_json(schema):
    assert Schema.model_validate_json(schema.model_dump_json()) == schema


def test_nsl_kdd_has_five_classes_with_or_without_its_last_column(tmp_path):
    names = ["normal", "neptune", "satan", "worm", "httptunnel"]
    long, short = ("".join(kdd(name, difficulty=d) for name in names) for d in (",21", ""))
    flows = read(tmp_path, long)
    assert flows.table["label"].to_list() == list(flows.definition.classes)
    assert (flows.format, flows.table["dst_bytes"][0], flows.packets) == ("nsl-kdd", 5450, None)
    assert read(tmp_path, short + long).table.equals(pl.concat([flows.table] * 2))


def test_nsl_kdd_attacks_of_one_class_are_balanced_by_name(tmp_path):
    flows = read(tmp_path, kdd("normal") + 3 * kdd("neptune") + 2 * kdd("smurf"))
    samples = labelled_samples(spec_for(flows), flows)
    assert set(samples.families) == {"benign", "dos"}
    assert sorted(map(len, samples.strata)) == [1, 2, 3]
    assert (samples.inputs == samples.inputs[0]).all()


def test_an_unseen_service_is_kept_and_an_unseen_attack_is_counted(tmp_path):
    flows = read(tmp_path, kdd("normal.", service="mqtt") + kdd("novel") + kdd("normal", service="irc"))
    assert flows.table["service"].to_list() == ["mqtt", "IRC"]
    assert flows.problems == {"the label is in no class of nsl-kdd": 1}


def test_rates_over_no_time_and_unset_windows_are_null_and_huge_values_fit_float32(tmp_path):
    values = ["Infinity", "NaN", "inf", "", -1, "1e300", 2.5]
    flows = read(tmp_path, table([row_of("cic", flow_byts_s=value, Label="BENIGN") for value in values]))
    rates = flows.table["flow_byts_s"].cast(pl.Float32).to_list()
    assert (rates[:5], rates[6], flows.skipped) == ([None] * 5, 2.5, 0)
    assert math.isfinite(rates[5]) and rates[5] > 1e38


def test_a_column_named_twice_must_agree_with_itself(tmp_path):
    flows = read(tmp_path, table([row_of("cic") | {" Fwd Header Len": value} for value in (1, 2)]))
    assert (flows.flows, list(flows.problems)) == (1, ["two columns named fwd_header_len disagree"])


def test_each_dash_in_a_label_gives_one_family(tmp_path):
    log = table([row_of("cic", Label="Web Attack \u2013 XSS"), row_of("cic", Label="DoS - Attempted")])
    for encoding in ("utf-8", "cp1252"):
        assert read(tmp_path, log.encode(encoding)).table["label"].to_list() == ["Web Attack - XSS", "benign"]


def test_a_missing_feature_is_named(tmp_path):
    with pytest.raises(FlowError, match="'cic' needs: pkt_len_var"):
        read(tmp_path, table([row_of("cic")]).replace("pkt_len_var", "x"))


def test_iotid20_is_told_from_cic(tmp_path):
    flows = read(tmp_path, table([row_of("cic", Label="Anomaly", Cat="Mirai", Sub_Cat="Mirai-Ackflooding")]))
    assert (flows.schema, flows.table["label"][0]) == ("iotid20", "Mirai")


def test_raw_unsw_rows_become_partition_rows(tmp_path):
    raw = "192.0.2.1,0xc0a8,192.0.2.2,-,udp,INT,0.5," + "2," * 6 + "-," + "2," * 23 + ",, ," + "2," * 7
    flows = read(tmp_path, f"{raw},0\n{raw} Backdoors ,1\n")
    assert flows.table.select("rate", "smean", "ct_ftp_cmd", "service", "label").rows() == [
        (6, 2, 0, None, "benign"),
        (6, 2, 0, None, "Backdoor"),
    ]


@pytest.mark.parametrize(
    ("name", "label"), [("a.normal", "benign"), ("a.abnormal", "attack"), ("1.mirai.udp", "udp"), ("x", None)]
)
def test_n_baiot_takes_its_label_from_its_name(tmp_path, name, label):
    flows = read_flows(write(tmp_path, ",".join(["-0.5"] * 115) + "\n", name))
    assert (flows.schema, flows.table["H_L5_mean"][0], flows.table["label"][0]) == ("n-baiot", -0.5, label)


def test_two_schemas_are_refused_by_name(tmp_path):
    paths = [write(tmp_path, kdd("normal"), "a"), write(tmp_path, logs.zeek(), "b")]
    for sources in (paths, write(tmp_path, kdd("normal") + logs.zeek())):
        with pytest.raises(FlowError, match="'flow' data after 'nsl-kdd' data"):
            read_flows(sources)


MAPPING = """
[mapping]
name = "mqtt"
label = "target"
benign = ["ok"]
numeric = ["tcp.flags", "tcp.len"]
categorical = { "mqtt.msgtype" = [1, 3] }
"""


def test_a_mapping_reads_csv_and_parquet_alike(tmp_path):
    settings = load_input_settings(write(tmp_path, MAPPING, "mapping.toml"))
    frame = pl.DataFrame(
        {
            "tcp.flags": ["0x00000018", "0x02"],
            "tcp.len": [10, None],
            "mqtt.msgtype": [3.0, 9.0],
            "target": ["OK", "flood"],
        }
    )
    frame.write_parquet(tmp_path / "table[1]")
    zipped = write(tmp_path, gzip.compress((tmp_path / "table[1]").read_bytes()), "zipped")
    for path in (write(tmp_path, frame.write_csv()), tmp_path / "table[1]", zipped):
        flows = read_flows(path, settings)
        assert flows.schema == "mqtt"
        assert flows.table.rows() == [(24, 10, "3", "benign"), (2, None, "9.0", "flood")]
    with pytest.raises(FlowError, match="'mqtt' needs: target"):
        read_flows(write(tmp_path, frame.drop("target").write_csv()), settings)


def test_a_mapping_reads_a_firewalls_export_into_the_flow_schema(tmp_path):
    columns = {"time": "when", "src_addr": "from", "dst_port": "port", "protocol": "ip", "src_flags": "flags"}
    flows = read(
        tmp_path, "when,from,port,ip,flags\n1700000000,192.0.2.1,23,TCP,S\n", mapping={"flow": columns}
    )
    assert flows.table.select("time", "dst_port", "transport", "src_syn", "bytes").row(0) == (
        17e8,
        23,
        "tcp",
        True,
        None,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[mapping]\nlabel = 'a'", "give either numeric"),
        ("[mapping]\nlabel = 'a'\nnumeric = ['a']", "cannot also be a feature"),
        ("[mapping]\nnumeric = ['a', 'b']\ngroups = {g = ['a']}", "exactly one group"),
        ("[inputs]\ntimezone = 'Mars'", "timezone: 'Mars' is not a time zone"),
        ("[labels]\nrange = 'x'", "labels.range: there is no such setting"),
        ("[labels.suricata]\nexclude = ['(']", "not a regular expression"),
        ("[labels", "not TOML"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, cause):
    with pytest.raises(FlowError, match=cause):
        load_input_settings(write(tmp_path, text))
