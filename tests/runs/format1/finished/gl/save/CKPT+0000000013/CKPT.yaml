# yamllint disable
end-of-epoch: true
format_version: 1
order: 13
unixtime: 1798789651.7184129
